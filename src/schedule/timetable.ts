/** The ticks of a timing, in milliseconds since 1970. */
export interface Timetable {
  /** The first tick that is later than a time, or `Infinity`. */
  after(time: number): number;
  /** The last tick that is earlier than a time, or `-Infinity`. */
  before(time: number): number;
}
