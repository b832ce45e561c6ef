/* The caches must save work, and never change a result. */
#include "harness.h"

#include <glob.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

static kf_device_statistics counts(void) { return kf_device_get_statistics(f.device); }

static void run_pair(const uint32_t *in, uint32_t *middle, const uint32_t *read_from, uint32_t k, int n,
                     uint32_t block) {
  OK(kf_fusion_start(f.queue));
  OK(KF_LAUNCH(f.queue, kernel("affine"), kf_range_1d((uint64_t)n, block), in, middle, k, n));
  OK(KF_LAUNCH(f.queue, kernel("affine"), kf_range_1d((uint64_t)n, block), read_from, f.o, 5U, n));
  OK(kf_fusion_complete(f.queue, 0));
}

TEST(a_thousand_scalars_compile_once) {
  reopen("KFUSE_CACHE_LIMIT", "0");
  run_pair(f.x, f.t, f.t, 1000, N, BLOCK);
  kf_device_statistics first = counts();
  for (uint32_t k = 0; k < 1000; k++) run_pair(f.x, f.t, f.t, k, N, BLOCK);
  assert_launches(f.queue, 2002, 1001);
  assert_affine(f.o, 999 * 5, 6);
  assert_int_equal(counts().plans_made, 1);
  assert_int_equal(counts().kernels_compiled, first.kernels_compiled);
}

TEST(a_thousand_sizes_compile_at_most_ten_times) {
  reopen("KFUSE_CACHE_LIMIT", "0");
  for (int size = 1; size <= 1000; size++) run_pair(f.x, f.t, f.t, 3, 5 * size + 3, BLOCK);
  assert_launches(f.queue, 2000, 1000);
  assert_affine(f.o, 15, 6);
  assert_in_range(counts().kernels_compiled, 1, 10);
  assert_in_range(counts().cached_plans, 1, 512);
}

TEST(small_sizes_write_nothing_past_their_end) {
  for (int n = 1; n <= 65; n++) {
    run_pair(f.x, f.t, f.t, 3, n, n % 2 ? 32 : BLOCK);
    const uint32_t *words = download(f.o);
    for (int i = 0; i < 2 * BLOCK; i++) assert_int_equal(words[i], i < n ? input(i) * 15 + 6 : 0);
    assert_int_equal(download(f.t)[n], 0);
  }
  assert_launches(f.queue, 130, 65);
}

TEST(one_shape_serves_disjoint_then_equal_then_shifted_buffers) {
  enum { SHIFT = 301, COUNT = N - SHIFT };
  for (int round = 0; round < 2; round++) {
    run_pair(f.x, f.t, f.x, 3, COUNT, BLOCK);
    assert_int_equal(download(f.o)[COUNT - 1], input(COUNT - 1) * 5 + 1);
    run_pair(f.x, f.t, f.t, 3, COUNT, BLOCK);
    assert_int_equal(download(f.o)[COUNT - 1], input(COUNT - 1) * 15 + 6);
    run_pair(f.x, f.u, f.u + SHIFT, 7 + (uint32_t)round, COUNT, BLOCK);
    const uint32_t *words = download(f.o);
    for (int i = 0; i < COUNT; i++)
      assert_int_equal(words[i], i + SHIFT < COUNT ? input(i + SHIFT) * 5 * (7 + (uint32_t)round) + 6 : 1);
  }
  assert_int_equal(counts().cached_plans, 3);
}

TEST(a_plan_that_gave_a_buffer_up_does_not_serve_one_that_keeps_it) {
  fused_chain();
  run_pair(f.x, f.t, f.t, 3, N, BLOCK);
  assert_launches(f.queue, 4, 2);
  assert_affine(f.t, 3, 1);
}

TEST(queues_share_plans) {
  fused_chain();
  f.queue = new_queue(KF_QUEUE_ENABLE_FUSION);
  fused_chain();
  assert_launches(f.queue, 2, 1);
  assert_int_equal(counts().cached_plans, 1);
}

/* So many launches that the first plan leaves the last two apart. Gives how many launches ran. */
static uint64_t run_long_region(unsigned flags) {
  enum { BLOCKS = N / BLOCK };
  kf_range whole_blocks = kf_range_1d((uint64_t)BLOCKS * BLOCK, BLOCK);
  uint64_t before = kf_queue_get_statistics(f.queue).launches_run;
  OK(kf_fusion_start(f.queue));
  for (int i = 0; i < 8; i++)
    OK(KF_LAUNCH(f.queue, kernel("affine"), whole_blocks, i ? f.t : f.x, f.t, 1U, (int)N));
  whole_blocks.shared = BLOCK * sizeof(uint32_t);
  OK(KF_LAUNCH(f.queue, kernel("reverse_through_shared"), whole_blocks, f.t, f.o, 0));
  OK(kf_fusion_complete(f.queue, flags));
  uint64_t ran = kf_queue_get_statistics(f.queue).launches_run - before;
  const uint32_t *words = download(f.o);
  for (int i = 0; i < BLOCKS * BLOCK; i++) assert_int_equal(words[i], input(i ^ (BLOCK - 1)) + 8);
  OK(kf_fill(f.helper, f.o, "", 1, BYTES));
  OK(kf_queue_wait(f.helper));
  return ran;
}

static void weigh_cost_with_an_empty_cache(void) {
  setenv("KFUSE_CACHE_DIR", new_folder(), 1);
  reopen("KFUSE_POLICY", NULL);
}

TEST(a_provisional_plan_gives_way_once_its_region_recurs) {
  weigh_cost_with_an_empty_cache();
  assert_int_equal(run_long_region(0), 2);
  assert_true(last_report(f.queue)->provisional);
  kf_device_wait_for_compiler(f.device);
  assert_int_equal(counts().plans_made, 1);

  reopen(NULL, NULL);
  for (int i = 0; i < 2; i++) assert_int_equal(run_long_region(0), 2);
  assert_int_equal(counts().plans_from_disk, 1);
  kf_device_wait_for_compiler(f.device);
  assert_int_equal(counts().plans_made, 1);
  assert_int_equal(counts().cached_plans, 2);
  assert_int_equal(run_long_region(0), 1);
  assert_false(last_report(f.queue)->provisional);

  reopen(NULL, NULL);
  assert_int_equal(run_long_region(0), 1);
  assert_false(last_report(f.queue)->provisional);
  assert_int_equal(counts().plans_made, 0);
}

TEST(the_best_plan_can_be_waited_for) {
  weigh_cost_with_an_empty_cache();
  assert_int_equal(run_long_region(0), 2);
  assert_int_equal(run_long_region(KF_FUSION_BEST), 1);
  assert_false(last_report(f.queue)->provisional);
  assert_int_equal(run_long_region(0), 1);
}

static void run_chain_afresh(void) {
  reopen(NULL, NULL);
  fused_chain();
  assert_launches(f.queue, 2, 1);
  assert_affine(f.o, 15, 6);
}

/* The caller calls globfree. */
static glob_t list_cache(void) {
  char pattern[PATH_MAX];
  glob_t found = {0};
  (void)snprintf(pattern, sizeof pattern, "%s/*", getenv("KFUSE_CACHE_DIR"));
  glob(pattern, 0, NULL, &found);
  return found;
}

TEST(a_second_process_neither_plans_nor_compiles) {
  char folder[PATH_MAX];
  (void)snprintf(folder, sizeof folder, "%s/a/b", new_folder());
  setenv("KFUSE_CACHE_DIR", folder, 1);
  run_chain_afresh();
  assert_int_equal(counts().plans_made, 1);
  run_chain_afresh();
  assert_int_equal(counts().plans_made + counts().kernels_compiled, 0);
  assert_int_equal(counts().plans_from_disk, 1);
  struct stat about;
  assert_int_equal(stat(folder, &about), 0);
  assert_int_equal(about.st_mode & 0777, 0700);
}

TEST(damaged_and_misplaced_entries_are_made_again) {
  setenv("KFUSE_CACHE_DIR", new_folder(), 1);
  run_chain_afresh();
  for (int damage = 0; damage < 3; damage++) {
    glob_t found = list_cache();
    assert_true(found.gl_pathc >= 3);
    for (size_t i = 0; i < found.gl_pathc; i++) {
      if (damage == 0) assert_int_equal(truncate(found.gl_pathv[i], (off_t)(9 * i)), 0);
      if (damage == 1 && i) assert_int_equal(rename(found.gl_pathv[i], found.gl_pathv[i - 1]), 0);
      FILE *entry = damage == 2 ? fopen(found.gl_pathv[i], "r+") : NULL;
      if (entry) fseek(entry, 40, SEEK_SET), fputs("damage", entry), fclose(entry);
    }
    globfree(&found);
    run_chain_afresh();
    assert_int_equal(counts().plans_from_disk, 0);
  }
}

TEST(a_folder_that_others_can_write_or_nobody_can_costs_only_speed) {
  setenv("KFUSE_CACHE_DIR", new_folder(), 1);
  assert_int_equal(chmod(getenv("KFUSE_CACHE_DIR"), 0777), 0);
  run_chain_afresh();
  glob_t found = list_cache();
  assert_int_equal(found.gl_pathc, 0);
  globfree(&found);
  setenv("KFUSE_CACHE_DIR", "/dev/null/kfuse", 1);
  run_chain_afresh();
}

TEST(child_runs_the_chain) { run_chain_afresh(); }

TEST(eight_processes_may_fill_one_cache_at_once) {
  setenv("KFUSE_CACHE_DIR", new_folder(), 1);
  pid_t children[8];
  for (int i = 0; i < 8; i++) children[i] = start_child("child_runs_the_chain");
  for (int i = 0; i < 8; i++) assert_child_passes(children[i]);
  run_chain_afresh();
  assert_int_equal(counts().plans_from_disk, 1);
}

TEST(a_kernel_of_the_same_name_with_another_helper_is_another_kernel) {
  for (int added = 1; added <= 2; added++) {
    char ir[512];
    int size =
        snprintf(ir, sizeof ir,
                 "target triple = \"nvptx64-nvidia-cuda\"\n"
                 "define internal i32 @helper(i32 %%v) noinline { %%r = add i32 %%v, %d\n ret i32 %%r }\n"
                 "define ptx_kernel void @step(ptr %%p) { %%v = load i32, ptr %%p\n"
                 "  %%r = call i32 @helper(i32 %%v)\n store i32 %%r, ptr %%p\n ret void }",
                 added);
    reopen(NULL, NULL);
    OK(kf_module_load(f.device, ir, (size_t)size, &f.module));
    OK(kf_fusion_start(f.queue));
    for (int i = 0; i < 2; i++) OK(KF_LAUNCH(f.queue, kernel("step"), kf_range_1d(1, 1), f.o));
    OK(kf_fusion_complete(f.queue, KF_FUSION_REQUIRE));
    OK(KF_LAUNCH(f.queue, kernel("step"), kf_range_1d(1, 1), f.o));
    assert_int_equal(download(f.o)[0], 3 * added);
  }
}
