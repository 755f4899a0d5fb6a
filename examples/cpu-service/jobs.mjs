import { defineJob } from 'threadmill';
import { z } from 'zod';

// It never yields and never checks for a cancellation. Its thread is ended if need be.
export const countPrimes = defineJob({
  name: 'count primes',
  input: z.coerce.number().int().positive(),
  run(below) {
    let count = 0;
    for (let number = 2; number < below; number++) {
      let divisor = 2;
      while (divisor * divisor <= number && number % divisor !== 0) divisor++;
      if (divisor * divisor > number) count++;
    }
    return count;
  },
});
