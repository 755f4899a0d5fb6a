/**
 * A generated id is this process's prefix and a serial number. The text is built only when someone asks
 * for it: until then the number alone stands for the job, in indexes and across threads.
 */
export const idFromSerial = (prefix: string, serial: number): string => prefix + serial.toString(36);
