/* A plan that was made for some turns of a loop serves later ones just where it may. Each is run on the CPU
 * too. */
#include "harness.h"

enum { TURNS = 48 };

static uint64_t plans_made(void) { return kf_device_get_statistics(f.device).plans_made; }

static void complete_and_compare(const uint32_t *expected) {
  OK(kf_fusion_complete(f.queue, 0));
  assert_in_range(last_report(f.queue)->group_count, 1, TURNS / 4);
  assert_memory_equal(download(f.t), expected, BYTES);
}

TEST(a_plan_rests_on_the_residue_and_the_sign_of_a_counter) {
  static uint32_t expected[N];
  static const int first_turns[] = {0, TURNS, 1, 2, -N / 2, (1 << 30) - TURNS / 2};
  memset(expected, 0, sizeof expected);
  for (size_t i = 0; i < sizeof first_turns / sizeof *first_turns; i++) {
    uint64_t plans = plans_made();
    OK(kf_fusion_start(f.queue));
    for (int turn = first_turns[i]; turn < first_turns[i] + TURNS; turn++) {
      for (int k = 0; k < N; k++)
        if ((k + turn) % 3 == 1) expected[k] = expected[k] * 5 + turn;
      OK(KF_LAUNCH(f.queue, kernel("every_third"), RANGE, f.t, turn, (int)N));
    }
    complete_and_compare(expected);
    if (first_turns[i] == TURNS) assert_int_equal(plans_made(), plans);
  }
}

TEST(a_pointer_that_moves_with_the_turn_makes_no_new_plan) {
  static uint32_t expected[N];
  static const int first_turns[] = {0, TURNS, 1001};
  memset(expected, 0, sizeof expected);
  for (size_t i = 0; i < sizeof first_turns / sizeof *first_turns; i++) {
    uint64_t plans = plans_made();
    OK(kf_fusion_start(f.queue));
    for (int turn = first_turns[i]; turn < first_turns[i] + TURNS; turn++) {
      for (int k = 0; k < N; k++) expected[k] = (expected[k] + input(turn)) * 3 + 1;
      OK(KF_LAUNCH(f.queue, kernel("inject"), RANGE, f.t, f.x + turn, 0, (int)N));
      affine(f.queue, f.t, f.t, 3);
    }
    complete_and_compare(expected);
    if (i) assert_int_equal(plans_made(), plans);
  }
}
