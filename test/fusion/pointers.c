/* Pointers that lie just outside their arrays, where the arrays are neighbours in memory. */
#include "harness.h"

enum { ARRAYS = 4 };

/* Zeroed arrays that follow each other, in memory that the device does not know as one allocation. */
static uint32_t *adjacent_arrays(bool registered) {
  static kf_device *owner; /* open until the process ends */
  if (!owner) OK(kf_device_open(device_name, &owner));
  uint32_t *all;
  OK(kf_allocate(owner, KF_MEMORY_DEVICE, (size_t)ARRAYS * BYTES, 0, (void **)&all));
  OK(kf_fill(f.helper, all, "", 1, (size_t)ARRAYS * BYTES));
  OK(kf_queue_wait(f.helper));
  for (int i = 0; registered && i < ARRAYS; i++) OK(kf_memory_register(f.device, all + i * N, BYTES));
  return all;
}

static void assert_all(const uint32_t *array, uint32_t value) { assert_affine(array, 0, value); }

TEST(a_gather_through_a_shifted_pointer_waits_for_its_own_array) {
  uint32_t *all = adjacent_arrays(true), *at = all, *t = all + 2 * N, indices[N];
  for (int first = 1; first < N; first *= 70) {
    for (int i = 0; i < N; i++) indices[i] = first + N - 1 - i;
    upload(at, indices);
    OK(kf_fusion_start(f.queue));
    affine(f.queue, f.x, t, first);
    OK(KF_LAUNCH(f.queue, kernel("gather"), RANGE, t - first, at, f.o, N));
    OK(kf_discard(f.queue, t, BYTES));
    OK(kf_fusion_complete(f.queue, 0));
    const uint32_t *words = download(f.o);
    for (int i = 0; i < N; i++) assert_int_equal(words[i], input(N - 1 - i) * first + 1);
  }
}

TEST(a_rebinding_moves_pointers_that_lie_beside_their_array) {
  for (int round = 0; round < 4; round++) {
    reopen(NULL, NULL);
    uint32_t *all = adjacent_arrays(round % 2), *x = all + N, *next = x + N, *o = new_array();
    kf_sequence *sequence;
    OK(kf_fusion_start(f.queue));
    OK(KF_LAUNCH(f.queue, kernel("increment_range"), RANGE, x, x + N));
    OK(KF_LAUNCH(f.queue, kernel("increment_backward"), RANGE, x + N, N));
    OK(KF_LAUNCH(f.queue, kernel("increment_from"), RANGE, x - 1, 1, N));
    OK(KF_LAUNCH(f.queue, kernel("increment_from"), RANGE, x - 700, 700, N));
    OK(KF_LAUNCH(f.queue, kernel("increment_range"), RANGE, next, next + N));
    OK(KF_LAUNCH(f.queue, kernel("increment_from"), RANGE, x - 2, 0, 2));
    OK(kf_fusion_finish(f.queue, round < 2 ? 0 : KF_FUSION_NONE, &sequence));
    OK(kf_sequence_rebind(sequence, 1, (void *[]){x}, (void *[]){o}, (size_t[]){BYTES}));
    OK(kf_sequence_replay(sequence, f.queue));
    assert_all(o, 4);
    assert_all(x, 0);
    assert_all(next, 1);
    assert_int_equal(download(all)[N - 1], 1);
  }
}

TEST(a_rebinding_moves_a_one_based_pointer_that_data_index) {
  uint32_t *all = adjacent_arrays(true), *at = all, *x = all + N, indices[N];
  for (int i = 0; i < N; i++) indices[i] = i + 1;
  upload(at, indices);
  kf_sequence *sequence;
  OK(kf_fusion_start(f.queue));
  OK(KF_LAUNCH(f.queue, kernel("gather"), RANGE, x - 1, at, f.o, N));
  OK(kf_fusion_finish(f.queue, 0, &sequence));
  OK(kf_sequence_rebind(sequence, 1, (void *[]){x}, (void *[]){f.x}, (size_t[]){BYTES}));
  OK(kf_sequence_replay(sequence, f.queue));
  assert_affine(f.o, 1, 0);
}

TEST(a_one_based_output_that_moves_onto_old_scratch_is_kept) {
  uint32_t *t = adjacent_arrays(true) + N;
  kf_sequence *sequence;
  OK(kf_fusion_start(f.queue));
  affine(f.queue, f.x, t, 3);
  OK(KF_LAUNCH(f.queue, kernel("increment_from"), RANGE, f.o - 1, 1, N));
  OK(kf_discard(f.queue, t, BYTES));
  OK(kf_fusion_finish(f.queue, 0, &sequence));
  OK(kf_sequence_set_argument(sequence, 1, 0, KF_ARGUMENT(t - 1)));
  OK(kf_sequence_replay(sequence, f.queue));
  assert_affine(t, 3, 2);
}
