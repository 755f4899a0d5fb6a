import { Job } from 'threadmill';

interface User {
  name: string;
  email?: string;
}

export default class SendWelcomeMail extends Job<User> {
  static options = { attempts: 2, backoff: '50ms' };

  greeting = '';

  init() {
    this.greeting = `Welcome, ${this.data.name}`;
  }

  async handle() {
    if (!this.data.email) throw new Error('no address');
    return `"${this.greeting}" went to ${this.data.email} from queue ${this.job.queue}`;
  }

  completed(result: string) {
    console.log(result);
  }

  async failed(error: Error) {
    console.log(`gave up on ${this.data.name}: ${error.message}`);
  }
}
