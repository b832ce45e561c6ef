/* libFuzzer's entry: any bytes are a job or an error, and so are the arguments of each launch in it. */
#include "job.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  /* Each count of arguments meets a kernel with every kind of parameter. */
  static const kf_slot fields[] = {
      {.kind = KF_VALUE_POINTER, .offset = 0, .size = 8},  {.kind = KF_VALUE_POINTER, .offset = 8, .size = 8},
      {.kind = KF_VALUE_INTEGER, .offset = 16, .size = 4}, {.kind = KF_VALUE_FLOAT, .offset = 20, .size = 4},
      {.kind = KF_VALUE_INTEGER, .offset = 24, .size = 1}, {.kind = KF_VALUE_FLOAT, .offset = 32, .size = 8}};
  const kf_slot parameters[] = {
      fields[0], fields[1], fields[2], fields[3], {.kind = KF_VALUE_BYTES, .offset = 24, .size = 16}};
  kf_layout layout = {.name = "kernel", .field_count = 6, .parameters = parameters, .fields = fields};

  job parsed;
  kf_status_free(job_parse((const char *)bytes, size, &parsed));
  EACH (launch, parsed.launches) {
    unsigned char block[40];
    layout.parameter_count = json_array_size(launch->arguments) % 6;
    kf_status_free(job_pack_arguments(&parsed, launch, &layout, block));
  }
  EACH (index, parsed.order)
    if (*index >= (uint32_t)parsed.launches.count) abort();
  job_clear(&parsed);
  return 0;
}
