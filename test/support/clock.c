// A preloaded library that moves one process's wall clock by the milliseconds in the file that CLOCK_OFFSET_FILE names.
// It declares what it uses, so that it compiles on a machine that has no C headers.
struct time { long seconds, fraction; };

char *getenv(const char *name);
long atol(const char *text);
int open(const char *path, int flags, ...);
long read(int file, void *buffer, unsigned long size);
int close(int file);
int clock_gettime(int clock, struct time *time);

int gettimeofday(struct time *time, void *zone) {
  char offset[32];
  int file = open(getenv("CLOCK_OFFSET_FILE"), 0);
  long length = read(file, offset, sizeof offset - 1);
  close(file);
  offset[length > 0 ? length : 0] = 0;

  clock_gettime(0, time);
  long microseconds = time->seconds * 1000000 + time->fraction / 1000 + atol(offset) * 1000;
  time->seconds = microseconds / 1000000;
  time->fraction = microseconds % 1000000;
  return 0;
}

// Redis reads the clock in both ways, and compares the two when it reports a replica's lag.
long time(long *result) {
  struct time now;
  gettimeofday(&now, 0);
  if (result) *result = now.seconds;
  return now.seconds;
}
