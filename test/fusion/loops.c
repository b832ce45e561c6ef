/* Long loops are planned once, whatever their period, phase and length. Each is run on the CPU too. */
#include "harness.h"

/* The device's arrays t and u, as plain C leaves them. */
static uint32_t model[2][N];

static uint32_t *array_of(int index) { return index ? f.u : f.t; }

static void start_from_input(kf_queue *queue) {
  memset(model, 0, sizeof model);
  for (int i = 0; i < N; i++) model[0][i] = input(i) * 3 + 1;
  upload(f.u, model[1]);
  affine(queue, f.x, f.t, 3);
}

static void smooth(kf_queue *queue, int from) {
  const uint32_t *in = model[from];
  for (int i = 1; i < N - 1; i++) model[!from][i] = in[i - 1] + 2 * in[i] + 3 * in[i + 1];
  OK(KF_LAUNCH(queue, kernel("smooth"), RANGE, array_of(from), array_of(!from), (int)N));
}

static void scale(kf_queue *queue, int which, uint32_t k, uint32_t block) {
  for (int i = 0; i < N; i++) model[which][i] = model[which][i] * k + 1;
  OK(KF_LAUNCH(queue, kernel("affine"), kf_range_1d(N, block), array_of(which), array_of(which), k, (int)N));
}

static void inject(kf_queue *queue, int which, int step) {
  for (int i = 0; i < N; i++) model[which][i] += input(step);
  OK(KF_LAUNCH(queue, kernel("inject"), RANGE, array_of(which), f.x, step, (int)N));
}

static void assert_model(void) {
  for (int which = 0; which < 2; which++) assert_memory_equal(download(array_of(which)), model[which], BYTES);
}

static uint64_t plans_made(void) { return kf_device_get_statistics(f.device).plans_made; }
static uint64_t launches_run(kf_queue *queue) { return kf_queue_get_statistics(queue).launches_run; }

static void start_afresh(void) {
  setenv("KFUSE_CACHE_DIR", new_folder(), 1);
  reopen(NULL, NULL);
}

/* Seven launches, of which the stencil swaps its pointers. So a turn is fourteen. */
static void step_of_seven(kf_queue *queue, int step, int first, int end) {
  for (int launch = first; launch < end; launch++)
    if (launch)
      scale(queue, !(step % 2), 2 * (uint32_t)(step + launch) + 1, 32 * (uint32_t)launch);
    else
      smooth(queue, step % 2);
}

TEST(a_loop_has_one_plan_for_any_phase_and_length) {
  start_afresh();
  kf_queue *queue = new_queue(KF_QUEUE_AUTOMATIC);
  start_from_input(queue);
  OK(kf_queue_submit(queue));
  for (int phase = 0; phase < 7; phase += 3) {
    step_of_seven(queue, 1, phase, 7);
    for (int step = 0; step < 80; step++) step_of_seven(queue, step, 0, 7);
    uint64_t plans = plans_made(), before = launches_run(queue);
    for (int step = 0; step < 100 + 38 * phase; step++) step_of_seven(queue, step, 0, 7);
    assert_int_equal(plans_made(), plans);
    assert_true(launches_run(queue) - before < (uint64_t)(100 + 38 * phase));
    OK(kf_queue_submit(queue));
    assert_model();
  }
}

static void run_stencil_region(int turns, unsigned flags) {
  start_from_input(f.queue);
  OK(kf_fusion_start(f.queue));
  for (int turn = 0; turn < turns; turn++) smooth(f.queue, turn % 2);
  OK(kf_fusion_complete(f.queue, flags));
  assert_model();
}

TEST(a_long_region_costs_no_more_planning_than_a_short_one) {
  start_afresh();
  run_stencil_region(KF_QUEUE_STRETCH, 0);
  assert_int_equal(plans_made(), 1);
  run_stencil_region(10 * KF_QUEUE_STRETCH, 0);
  assert_int_equal(plans_made(), 1);

  const kf_report *report = last_report(f.queue);
  assert_int_equal(report->launch_count, 10 * KF_QUEUE_STRETCH);
  assert_int_equal(report->buffer_count, 2);
  uint32_t next = 0;
  for (const kf_group *group = report->groups; group < report->groups + report->group_count; group++) {
    assert_true(group->fused);
    for (uint32_t i = 0; i < group->launch_count; i++) assert_int_equal(group->launches[i], next++);
  }
  assert_int_equal(next, report->launch_count);
}

static void reverse(kf_queue *queue, int from, const uint32_t *indices) {
  for (int i = 0; i < N; i++) model[!from][i] = model[from][N - 1 - i];
  OK(KF_LAUNCH(queue, kernel("gather"), RANGE, array_of(from), indices, array_of(!from), (int)N));
}

TEST(a_remainder_enters_the_plan_of_the_stretch_before_it) {
  enum { PERIOD = 5, TURNS = KF_QUEUE_STRETCH / PERIOD };
  start_afresh();
  const uint32_t *indices = new_indices(false);
  uint64_t plans = 0;
  for (int extra = 1; extra < TURNS; extra += 9) {
    start_from_input(f.queue);
    OK(kf_fusion_start(f.queue));
    for (int turn = 0; turn < TURNS + extra; turn++) {
      for (int i = 0; i < PERIOD - 2; i++) scale(f.queue, 0, 2 * (uint32_t)(turn + i) + 1, BLOCK);
      reverse(f.queue, 0, indices);
      reverse(f.queue, 1, indices);
    }
    OK(kf_fusion_complete(f.queue, 0));
    assert_model();
    assert_in_range(last_report(f.queue)->group_count, 2 * (TURNS + extra), 3 * (TURNS + extra) + 2);
    if (plans) assert_int_equal(plans_made(), plans);
    plans = plans_made();
  }
}

TEST(every_remainder_of_a_time_loop_is_right) {
  for (int extra = 0; extra < KF_QUEUE_STRETCH; extra += 37) {
    uint64_t before = launches_run(f.queue);
    run_stencil_region(KF_QUEUE_STRETCH + 1 + extra, 0);
    assert_true(launches_run(f.queue) - before < KF_QUEUE_STRETCH / 4);
  }
}

TEST(a_counter_in_an_index_makes_no_new_plan) {
  start_afresh();
  kf_queue *queue = new_queue(KF_QUEUE_AUTOMATIC);
  start_from_input(queue);
  uint64_t plans = 0;
  for (int step = 0; step < 1500; step++) {
    smooth(queue, step % 2);
    inject(queue, !(step % 2), step);
    if (step == KF_QUEUE_WINDOW) plans = plans_made();
  }
  assert_int_equal(plans_made(), plans);
  assert_true(launches_run(queue) < 1500 / 2);
  assert_model();
}

TEST(a_counter_is_found_across_readbacks) {
  setenv("KFUSE_CACHE_DIR", new_folder(), 1);
  reopen("KFUSE_POLICY", NULL);
  kf_queue *queue = new_queue(KF_QUEUE_AUTOMATIC);
  start_from_input(queue);
  OK(kf_queue_wait(queue));
  bool has_fused = false;
  for (int step = 0; step < 60; step++) {
    inject(queue, 0, step);
    scale(queue, 0, 3, BLOCK);
    assert_int_equal(download(f.t)[step], model[0][step]);
    if (step == 20) kf_device_wait_for_compiler(f.device);
    has_fused |= last_report(queue)->group_count == 1;
  }
  assert_true(has_fused);
  /* The first turn may be planned as it is, before the counter shows. */
  assert_in_range(plans_made(), 1, 2);
  assert_model();
}

TEST(nested_loops_and_long_periods_settle_into_a_few_plans) {
  static const int inner_turns[] = {20, 150, 330};
  for (size_t i = 0; i < sizeof inner_turns / sizeof *inner_turns; i++) {
    kf_queue *queue = new_queue(KF_QUEUE_AUTOMATIC);
    start_from_input(queue);
    uint64_t plans = 0;
    int outer_turns = 6000 / inner_turns[i];
    for (int outer = 0; outer < outer_turns; outer++) {
      for (int inner = 0; inner < inner_turns[i]; inner++) scale(queue, 0, 3, BLOCK);
      smooth(queue, 0);
      for (int inner = 0; inner < inner_turns[i]; inner++) scale(queue, 1, 5, BLOCK / 2);
      smooth(queue, 1);
      if (outer == outer_turns / 2) plans = plans_made();
    }
    assert_int_equal(plans_made(), plans);
    assert_true(launches_run(queue) < 6000 / 4);
    assert_model();
  }
}

TEST(a_saved_plan_serves_a_loop_from_its_first_stretch) {
  setenv("KFUSE_CACHE_DIR", new_folder(), 1);
  for (int process = 0; process < 2; process++) {
    reopen("KFUSE_POLICY", NULL);
    kf_queue *queue = new_queue(KF_QUEUE_AUTOMATIC);
    for (int turn = 0; turn <= KF_QUEUE_WINDOW; turn++) affine(queue, f.x, f.x, 1);
    assert_int_equal(launches_run(queue) < KF_QUEUE_STRETCH / 4, process);
    assert_affine(f.x, 1, KF_QUEUE_WINDOW + 1);
    if (process) assert_int_equal(plans_made(), 0);
    kf_device_wait_for_compiler(f.device);
  }
}

TEST(a_long_sequence_replays_with_one_plan) {
  start_afresh();
  kf_sequence *sequence;
  start_from_input(f.queue);
  OK(kf_fusion_start(f.queue));
  for (int turn = 0; turn < 4 * KF_QUEUE_STRETCH; turn++) smooth(f.queue, turn % 2);
  OK(kf_fusion_finish(f.queue, 0, &sequence));
  OK(kf_sequence_replay(sequence, f.queue));
  assert_model();
  assert_int_equal(plans_made(), 1);
  assert_true(launches_run(f.queue) < KF_QUEUE_STRETCH / 2);
}

enum { LONGEST_BODY = 9, KINDS_OF_LAUNCH = 5 };

/* A launch is its kind, and what it works on. The upper bit says whether that swaps in each turn. */
static void run_body(kf_queue *queue, const unsigned *body, int period, int turn, const uint32_t *indices) {
  for (const unsigned *launch = body; launch < body + period; launch++) {
    int which = (int)(*launch / KINDS_OF_LAUNCH + (*launch >> 30) * turn) % 2;
    switch (*launch % KINDS_OF_LAUNCH) {
    case 0: smooth(queue, which); break;
    case 1: scale(queue, which, 2 * (uint32_t)turn + 1, BLOCK); break;
    case 2: scale(queue, which, 3, BLOCK / 4); break;
    case 3: inject(queue, which, turn % (*launch % 7 ? N : 3)); break;
    default: reverse(queue, which, indices);
    }
  }
}

static void interrupt(kf_queue *queue, unsigned *seed) {
  switch (rand_r(seed) % 5) {
  case 3: kf_queue_send(queue); break;
  case 0: OK(kf_queue_submit(queue)); break;
  case 1: OK(kf_queue_submit_first(queue, rand_r(seed) % KF_QUEUE_WINDOW)); break;
  case 2: kf_device_wait_for_compiler(f.device); break;
  default: assert_model();
  }
}

/* KFUSE_TEST_LOOPS asks for more of them. */
TEST(random_loops_with_interruptions_are_right) {
  setenv("KFUSE_CACHE_DIR", new_folder(), 1);
  reopen("KFUSE_POLICY", NULL);
  const uint32_t *indices = new_indices(false);
  const char *wanted = getenv("KFUSE_TEST_LOOPS");
  uint64_t queued = 0, run = 0;
  for (unsigned loop = 0; loop < (wanted ? strtoul(wanted, NULL, 10) : 6); loop++) {
    unsigned seed = loop, body[LONGEST_BODY];
    int period = 1 + rand_r(&seed) % LONGEST_BODY, every = 1 + rand_r(&seed) % (loop % 3 ? 400 : 5);
    for (int i = 0; i < period; i++) body[i] = rand_r(&seed);
    kf_queue *queue = new_queue(KF_QUEUE_AUTOMATIC);
    start_from_input(queue);
    if (loop % 2) OK(kf_fusion_start(queue));
    for (int turn = 0, turns = 1500 / period + rand_r(&seed) % 100; turn < turns; turn++) {
      run_body(queue, body, period, turn, indices);
      if (turn % every == 0) interrupt(queue, &seed);
    }
    OK(kf_fusion_complete(queue, 0));
    assert_model();
    queued += kf_queue_get_statistics(queue).launches_queued, run += launches_run(queue);
    OK(kf_queue_destroy(queue));
  }
  assert_true(run < queued);
}
