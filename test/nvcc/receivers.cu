/* Scenes for `kfuse compare`. Each gets a number from the device in its own way.
 *
 * If FAULT is set, that number is off by one in runs that fuse, as if kfuse had got it wrong. */
#include "scenes.cuh"

#include <cstring>
#include <fstream>

static __device__ unsigned variable;
static __global__ void set(unsigned *to, unsigned value) { *to = value; }
static __global__ void set_variable(unsigned value) { variable = value; }

/* The shim opens kfuse's plugin only to hold launches. */
static bool is_faulty() {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; getenv("FAULT") && getline(maps, line);)
    if (line.find("kfuse-plugin-cuda") != std::string::npos) return true;
  return false;
}

static unsigned *number_in(unsigned *array, unsigned *x) {
  chain(x);
  RUN(set, array, 7 + is_faulty());
  return array;
}

static void vary(unsigned *x) {
  unsigned *noise = new_array();
  chain(x);
  RUN(set, noise, getpid());
  show_array(noise);
}

static const scene_list scenes = {
    {"copy", [](unsigned *x) { show_array(number_in(new_array(), x)); }},
    {"async_copy",
     [](unsigned *x) {
       unsigned *host = pinned(), *y = number_in(new_array(), x);
       /* The second copy overwrites the first before any wait. */
       CUDA(cudaMemcpyAsync(host, y, sizeof *y, cudaMemcpyDeviceToHost));
       CUDA(cudaMemcpyAsync(host, x, sizeof *x, cudaMemcpyDeviceToHost));
       check_and_wait();
     }},
    {"pageable_async_copy",
     [](unsigned *x) {
       unsigned host;
       CUDA(cudaMemcpyAsync(&host, number_in(new_array(), x), sizeof host, cudaMemcpyDeviceToHost));
       check_and_wait();
     }},
    {"rows",
     [](unsigned *x) {
       unsigned host[3][2], *y = new_array();
       for (auto &row : host) row[1] = getpid(); /* between the rows, and no part of the copy */
       number_in(y + 8, x);
       CUDA(cudaMemcpy2D(host, sizeof *host, y, 4 * sizeof *y, sizeof *y, 3, cudaMemcpyDeviceToHost));
     }},
    {"symbol",
     [](unsigned *x) {
       unsigned host;
       chain(x);
       RUN(set_variable, 7 + is_faulty());
       CUDA(cudaMemcpyFromSymbol(&host, variable, sizeof host));
     }},
    {"pinned", [](unsigned *x) { RUN(set, number_in(pinned(), x), 0); }},
    {"managed",
     [](unsigned *x) {
       unsigned *managed;
       CUDA(cudaMallocManaged(&managed, BYTES));
       memset(managed, 0, BYTES);
       CUDA(cudaFree(number_in(managed, x)));
     }},
    {"copy_to_managed",
     [](unsigned *x) {
       unsigned *managed;
       CUDA(cudaMallocManaged(&managed, BYTES));
       memset(managed, 0, BYTES);
       CUDA(cudaMemcpy(managed, number_in(new_array(), x), BYTES, cudaMemcpyDeviceToDevice));
       check_and_wait();
       memset(managed, 0, BYTES);
     }},
    {"status",
     [](unsigned *x) {
       chain(x);
       if (is_faulty()) fputs("gave up\xff\n", stderr), exit(4);
     }},
    {"varies", [](unsigned *x) { vary(x), show_array(number_in(new_array(), x)); }},
    {"one_launch", [](unsigned *x) { chain(x, 1); }},
    {"no_copy", [](unsigned *x) { chain(x), exit(0); }},
    {"input",
     [](unsigned *x) {
       int length = 0;
       if (scanf("%d", &length) != 1) exit(5);
       chain(x, length);
     }},
    {"mixed",
     [](unsigned *x) {
       unsigned **where = new_pointer_to(x);
       for (int i = 0; i < 3; i++) chain(x), RUN(through_memory, where);
     }},
};

int main(int count, char **arguments) { return play(scenes, count, arguments); }
