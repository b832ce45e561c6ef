/* Linked into the application, with the linker's --wrap for each function here. nvcc's start-up code calls
 * them for every .cu file, which shows kfuse where each kernel's PTX is. */
#include <kfuse/graph.h>

// NOLINTBEGIN(bugprone-reserved-identifier,cert-*): the linker and the CUDA runtime choose these names.
typedef void **register_binary(void *image);
typedef void unregister_binary(void **binary);
typedef void register_function(void **binary, const char *stub, char *device_function, const char *symbol,
                               int thread_limit, void *thread, void *block, void *block_size, void *grid_size,
                               int *warp_size);
register_binary __real___cudaRegisterFatBinary, __wrap___cudaRegisterFatBinary;
unregister_binary __real___cudaUnregisterFatBinary, __wrap___cudaUnregisterFatBinary;
register_function __real___cudaRegisterFunction, __wrap___cudaRegisterFunction;
kf_resolve_kernel cudaGetFuncBySymbol;

void **__wrap___cudaRegisterFatBinary(void *image) {
  void **binary = __real___cudaRegisterFatBinary(image);
  kf_graph_add_binary((void *)binary, image, cudaGetFuncBySymbol);
  return binary;
}

void __wrap___cudaUnregisterFatBinary(void **binary) {
  kf_graph_remove_binary((void *)binary);
  __real___cudaUnregisterFatBinary(binary);
}

void __wrap___cudaRegisterFunction(void **binary, const char *stub, char *device_function, const char *symbol,
                                   int thread_limit, void *thread, void *block, void *block_size,
                                   void *grid_size, int *warp_size) {
  __real___cudaRegisterFunction(binary, stub, device_function, symbol, thread_limit, thread, block,
                                block_size, grid_size, warp_size);
  kf_graph_add_kernel((void *)binary, stub, symbol);
}
// NOLINTEND(bugprone-reserved-identifier,cert-*)
