/* Proofs that a launch cannot fail. Nothing here runs, since each region is abandoned. */
#include "harness.h"

enum { TURNS_TO_PROVE = 8 };

static bool is_safe(const char *name, const void *first, const void *second, int number, int n) {
  OK(kf_fusion_start(f.queue));
  OK(KF_LAUNCH(f.queue, kernel(name), RANGE, first, second, number, n));
  bool answer = kf_queue_last_launch_is_safe(f.queue);
  OK(kf_fusion_abandon(f.queue));
  return answer;
}

TEST(a_counter_is_safe_exactly_as_far_as_its_array_goes) {
  for (int step = 0; step < TURNS_TO_PROVE; step++) assert_false(is_safe("inject", f.t, f.x, step, N));
  assert_true(is_safe("inject", f.t, f.x, TURNS_TO_PROVE, N));
  assert_true(is_safe("inject", f.u, f.o, N - 1, N));
  assert_false(is_safe("inject", f.t, f.x, N, N));
  assert_false(is_safe("inject", f.t, f.x, -1, N));
  assert_false(is_safe("inject", f.t, f.x, 0, N + 1));
  assert_false(is_safe("inject", f.t + 1, f.x, 0, N));
  assert_false(is_safe("inject", f.t, (const char *)f.x + 2, 0, N));
  assert_false(is_safe("inject", f.t, NULL, 0, N));
}

TEST(a_counter_may_count_down_and_a_pointer_move) {
  for (int turn = 0; turn < TURNS_TO_PROVE; turn++) is_safe("inject", f.t, f.x, 1000 - 3 * turn, N);
  assert_true(is_safe("inject", f.t, f.x, 1, N));
  assert_true(is_safe("inject", f.t, f.x + N - 1001, 500, N));
  assert_false(is_safe("inject", f.t, f.x + N - 1000, 1000, N));
  assert_false(is_safe("inject", f.t, f.x, -2, N));
}

TEST(a_proof_does_not_outlive_the_memory) {
  uint32_t *table = new_array();
  for (int step = 0; step < TURNS_TO_PROVE; step++) is_safe("inject", f.t, table, step, N);
  assert_true(is_safe("inject", f.t, table, 0, N));
  OK(kf_free(f.device, table));
  assert_false(is_safe("inject", f.t, table, 0, N));
}

TEST(traps_and_indices_from_data_are_never_safe) {
  for (int turn = 0; turn < 3 * TURNS_TO_PROVE; turn++) {
    OK(kf_fusion_start(f.queue));
    OK(KF_LAUNCH(f.queue, kernel("gather"), RANGE, f.x, f.u, f.o, (int)N));
    assert_false(kf_queue_last_launch_is_safe(f.queue));
    OK(KF_LAUNCH(f.queue, kernel("trap_if"), RANGE, turn));
    assert_false(kf_queue_last_launch_is_safe(f.queue));
    OK(kf_fusion_abandon(f.queue));
  }
}

TEST(a_store_that_data_decide_is_safe_within_its_array) {
  bool answer = false;
  for (int turn = 0; turn <= TURNS_TO_PROVE; turn++) {
    OK(kf_fusion_start(f.queue));
    OK(KF_LAUNCH(f.queue, kernel("smooth_where_odd"), RANGE, f.x, f.u, f.o, (int)N));
    answer = kf_queue_last_launch_is_safe(f.queue);
    OK(kf_fusion_abandon(f.queue));
  }
  assert_true(answer);
}
