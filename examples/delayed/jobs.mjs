import { defineJob } from 'threadmill';

export const remind = defineJob({ name: 'remind', run: (user) => `reminded ${user}` });

export const cleanUp = defineJob({ name: 'clean up', run: () => 'cleaned up' });
