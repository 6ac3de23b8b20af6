/* Arm makes a store visible to all other processors at once. So its behaviours are those of one
 * memory, in which each thread's accesses happen in any order that its barriers leave open.
 *
 * A thread numbers its accesses from 0 in program order, and `done` has a bit for each. A STEP may
 * happen as soon as those in `after` have. An ORDER is one that the code asks for, and that
 * check.sh can leave out. The others come from dependencies: no store passes a load that decides
 * whether it happens. */
#define BIT(n) (1 << (n))
#define ALL_BEFORE(n) (BIT(n) - 1)
#define ORDER(id, accesses) ((LEFT_OUT != id) * (accesses))
#define HAS(done, accesses) (((done) & (accesses)) == (accesses))
#define STEP(done, n, after, action) \
  :: d_step { !HAS(done, BIT(n)) && HAS(done, after) -> action; done = done | BIT(n) }
#define UNTIL(done, count) :: done == ALL_BEFORE(count) -> break

/* An interrupt comes between two instructions, with all before it done and none after it. */
#define IS_BETWEEN_INSTRUCTIONS(done) (((done) & ((done) + 1)) == 0)
