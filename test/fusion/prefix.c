/* Submitting only the start of what is recorded. */
#include "harness.h"

TEST(the_first_launches_may_go_ahead_of_the_rest) {
  kf_queue *queue = new_queue(KF_QUEUE_AUTOMATIC);
  kf_event *event;
  OK(kf_event_create(f.device, 0, &event));
  chain(queue);
  OK(kf_discard(queue, f.t, BYTES));
  affine(queue, f.o, f.u, 2);
  affine(queue, f.u, f.o, 1);
  OK(kf_discard(queue, f.u, BYTES));
  OK(kf_event_record(event, queue));
  OK(kf_queue_submit_first(queue, 2));
  assert_launches(queue, 2, 1);
  assert_true(find_buffer(last_report(queue), f.t)->internalized);
  OK(kf_event_wait(event));
  assert_launches(queue, 4, 2);
  assert_true(find_buffer(last_report(queue), f.u)->internalized);
  assert_affine(f.o, 30, 14);
}
