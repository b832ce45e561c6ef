#include "support/status.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

struct kf_error {
  kf_code code;
  int driver_code;
  char *message;
  bool is_static;
};

kf_status kf_out_of_memory(void) {
  static struct kf_error error = {KF_OUT_OF_MEMORY, 0, "out of host memory", true};
  return &error;
}

KF_ERROR_RESULT __attribute__((format(printf, 3, 0))) static kf_status
make_error(kf_code code, int driver_code, const char *format, va_list values) {
  kf_status error = calloc(1, sizeof *error);
  if (!error || vasprintf(&error->message, format, values) < 0) {
    free(error);
    return kf_out_of_memory();
  }
  error->code = code;
  error->driver_code = driver_code;
  return error;
}

kf_status kf_fail(kf_code code, const char *format, ...) {
  va_list values;
  va_start(values, format);
  kf_status error = make_error(code, 0, format, values);
  va_end(values);
  return error;
}

kf_status kf_fail_driver(kf_code code, int driver_code, const char *format, ...) {
  va_list values;
  va_start(values, format);
  kf_status error = make_error(code, driver_code, format, values);
  va_end(values);
  return error;
}

kf_status kf_annotate(kf_status status, const char *format, ...) {
  if (!status) return KF_OK;
  va_list values;
  va_start(values, format);
  kf_status context = make_error(status->code, 0, format, values);
  va_end(values);
  if (context->is_static) return status;
  kf_status joined =
      kf_fail_driver(status->code, status->driver_code, "%s: %s", context->message, status->message);
  kf_status_free(context);
  kf_status_free(status);
  return joined;
}

kf_code kf_status_code(kf_status status) { return status ? status->code : KF_SUCCESS; }
const char *kf_status_message(kf_status status) { return status ? status->message : "success"; }
int kf_status_driver_code(kf_status status) { return status ? status->driver_code : 0; }

void kf_status_free(kf_status status) {
  if (!status || status->is_static) return;
  free(status->message);
  free(status);
}
