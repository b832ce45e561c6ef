/* Plans that are written by hand, and say what no search proposes yet. */
#include "harness.h"

#include <limits.h>

#define VISIT "[bx, by, bz, tz, ty, warp, lane, k0, k1, k2, r]"
#define IN_BLOCK "by = bz = tz = ty = k0 = k1 = k2 = 0 and 0 <= bx < 20 and 0 <= warp < 8 and 0 <= lane < 32"
#define SLOT(expression) " in 0 slot { " VISIT " -> [(" expression ")] } "
#define BY_INDEX " threads { [i] -> [i, 0, 0] : 0 <= i < 5003 } "
#define BY_CELL(cells) " piece threads { [x, 0, 0, k0, k1, k2] -> [x, 0, 0] : " cells " } "
#define SMOOTH BY_CELL("0 < x < 5002") "site 0 tap by -1 0 0 site 1 tap site 2 tap by 1 0 0 site 3 tap "
#define CELLS " pitch 1 0 0 load all within 0 5003 "

static void give_plan(const char *text) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/plan", new_folder());
  FILE *file = fopen(path, "w");
  assert_true(file && fputs(text, file) >= 0 && fclose(file) == 0);
  reopen("KFUSE_PLAN", path);
  OK(kf_fusion_start(f.queue));
}

static void smooth(const uint32_t *in, uint32_t *out) {
  OK(KF_LAUNCH(f.queue, kernel("smooth"), RANGE, in, out, N));
}

static void complete_in_one_launch(void) {
  OK(kf_fusion_complete(f.queue, 0));
  const kf_report *report = last_report(f.queue);
  if (report->group_count != 1) fail_msg("%s", report->text);
}

/* The same on the host: out = in * k + 1, and the stencil. */
static void fill_expected(uint32_t out[N], uint32_t k, uint32_t c) {
  for (int i = 0; i < N; i++) out[i] = input(i) * k + c;
}

static void smooth_expected(const uint32_t in[N], uint32_t out[N]) {
  for (int i = 1; i < N - 1; i++) out[i] = in[i - 1] + 2 * in[i] + 3 * in[i + 1];
}

static void run_map_and_stencil(void) {
  uint32_t t[N], o[N] = {0};
  affine(f.queue, f.x, f.t, 3);
  smooth(f.t, f.o);
  complete_in_one_launch();
  fill_expected(t, 3, 1);
  smooth_expected(t, o);
  assert_memory_equal(download(f.t), t, BYTES);
  assert_memory_equal(download(f.o), o, BYTES);
}

#define STENCIL_FROM_SLOTS                                                                                   \
  "run 1 barrier block piece site 0" SLOT("32warp + lane") "site 1" SLOT("32warp + lane + 1") "site 2" SLOT( \
      "32warp + lane + 2")

TEST(a_producer_is_recomputed_under_its_consumer) {
  give_plan("plan kernel part along x tiles 20 threads 256 array 0.1 shared bytes 1032 per block "
            "run 0 piece repeats 2 pick { " VISIT " -> [256bx + 32warp + lane + 256r - 1] } "
            "visits { " VISIT " : " IN_BLOCK " and r >= 0 and 32warp + lane + 256r < 258 } "
            "owns { " VISIT " : 1 <= 32warp + lane + 256r <= 256 }" BY_INDEX
            "site 1 memory" SLOT("32warp + lane + 256r") STENCIL_FROM_SLOTS);
  run_map_and_stencil();
}

TEST(an_instance_runs_on_some_of_the_warps) {
  give_plan("plan kernel part along x tiles 20 threads 256 array 0.1 shared bytes 1032 per block "
            "run 0 piece repeats 5 warps 6 8 pick { " VISIT " -> [256bx + 32warp + lane + 64r - 193] } "
            "visits { " VISIT " : " IN_BLOCK " and 0 <= r < 5 and 32warp + lane + 64r < 450 } "
            "owns { " VISIT " : 193 <= 32warp + lane + 64r <= 448 }" BY_INDEX
            "site 1 memory" SLOT("32warp + lane + 64r - 192") STENCIL_FROM_SLOTS);
  run_map_and_stencil();
}

TEST(a_time_loop_keeps_its_tile_in_shared_memory) {
  give_plan("plan kernel part axes 1 loop 1 3 turns 2 along x tiles 11 threads 256 patch 2 halo 6 6 "
            "array 0.0" CELLS "array 0.1 shared" CELLS "array 1.1 shared offset 2064" CELLS
            "array 5.1 pitch 1 0 0 store at-end changed 0 { [x, 0, 0, k0, k1, k2] : 0 < x < 5002 } "
            "run 0" SMOOTH
            "run 1 3 barrier block like 0 run 2 4 barrier block like 0 run 5 barrier block like 0");
  uint32_t x[N], t[N] = {0}, u[N] = {0}, o[N] = {0};
  fill_expected(x, 1, 0);
  smooth(f.x, f.t), smooth_expected(x, t);
  for (int turn = 0; turn < 2; turn++) {
    smooth(f.t, f.u), smooth_expected(t, u);
    smooth(f.u, f.t), smooth_expected(u, t);
  }
  smooth(f.t, f.o), smooth_expected(t, o);
  OK(kf_discard(f.queue, f.t, BYTES));
  OK(kf_discard(f.queue, f.u, BYTES));
  complete_in_one_launch();
  assert_memory_equal(download(f.o), o, BYTES);
}

TEST(a_sum_ends_a_tile_and_counts_each_cell_once) {
  give_plan("plan kernel part axes 1 along x tiles 20 threads 256 halo 1 1 "
            "array 0.0" CELLS "array 0.1" CELLS "array 1.1" CELLS "run 0" SMOOTH "run 1 like 0 "
            "run 2 skips margin 1 1 0 0 0 0" BY_CELL("0 <= x < 5003") "site 0 tap");
  uint32_t x[N], t[N] = {0}, u[N] = {0}, total = 0;
  fill_expected(x, 1, 0);
  smooth(f.x, f.t), smooth_expected(x, t);
  smooth(f.t, f.u), smooth_expected(t, u);
  OK(KF_LAUNCH(f.queue, kernel("add_up"), RANGE, f.u, f.o, N));
  OK(kf_discard(f.queue, f.t, BYTES));
  OK(kf_discard(f.queue, f.u, BYTES));
  complete_in_one_launch();
  for (int i = 0; i < N; i++) total += u[i];
  assert_int_equal(download(f.o)[0], total);
}

TEST(the_threads_of_a_loop_change_with_its_turn) {
  give_plan("plan kernel part loop 0 1 turns 3 along x tiles 20 threads 256 "
            "run 0 1 2 barrier block piece pick [turn] -> { " VISIT
            " -> [256bx + (32warp + lane + 100turn) mod 256] } "
            "visits { " VISIT " : " IN_BLOCK " and r = 0 }" BY_INDEX);
  for (uint32_t k = 2; k <= 4; k++) affine(f.queue, f.x, f.x, k);
  complete_in_one_launch();
  assert_affine(f.x, 24, 17);
}

TEST(a_cluster_waits_for_its_other_block) {
  if (strstr(kf_device_get_info(f.device)->model, "Stand-in")) skip(); /* It claims clusters, but has none. */
  give_plan("plan kernel part cluster 2 along x tiles 20 threads 256 run 0 piece "
            "run 1 barrier cluster piece pick { " VISIT
            " -> [512 * floor(bx / 2) + 511 - 256 * (bx mod 2) - 32warp - lane] } "
            "visits { " VISIT " : " IN_BLOCK " and r = 0 }" BY_INDEX);
  chain(f.queue);
  OK(kf_fusion_complete(f.queue, 0));
  assert_affine(f.o, 15, 6);
  if (on_cuda() && kf_device_get_info(f.device)->compute_capability >= 90)
    assert_launches(f.queue, 2, 1);
  else
    assert_contains(last_report(f.queue)->unfused_because, "clusters");
}

TEST(a_wrong_plan_is_not_run) {
  give_plan("plan kernel part along x tiles 20 threads 256 run 0 piece run 1 piece");
  affine(f.queue, f.x, f.t, 3);
  smooth(f.t, f.o);
  OK(kf_fusion_complete(f.queue, 0));
  assert_launches(f.queue, 2, 2);
  assert_contains(last_report(f.queue)->unfused_because, "a dependence through memory is not kept");
  assert_affine(f.t, 3, 1);
}
