/* What values come from: constants, the fields that decide them, and the fields that pointers start at. */
#include "analysis/values.h"

int width_of(LLVMValueRef v) {
  LLVMTypeRef type = LLVMTypeOf(v);
  if (LLVMGetTypeKind(type) == LLVMPointerTypeKind) return 64;
  return LLVMGetTypeKind(type) == LLVMIntegerTypeKind && LLVMGetIntTypeWidth(type) <= 64
             ? (int)LLVMGetIntTypeWidth(type)
             : 0;
}

LLVMValueRef constant_operand(const flow *f, LLVMValueRef const *constants, int n, int operand) {
  int source = f->nodes.at[n].operands.at[operand];
  return source >= 0 ? constants[source] : LLVMIsAConstantInt(LLVMGetOperand(f->nodes.at[n].value, operand));
}

static LLVMValueRef fold_node(evaluator *e, LLVMBuilderRef folder, int n) {
  const node *it = node_at(e, n);
  const kfjit_launch *launch = e->summary->launch;
  LLVMTypeRef type = LLVMTypeOf(it->value);
  if (it->role == ROLE_FIELD && is_counter(e->summary, n)) return NULL;
  if (it->role == ROLE_FIELD)
    return LLVMConstInt(type, e->summary->values[n] & (UINT64_MAX >> (64 - width_of(it->value))), false);
  if (it->role == ROLE_BLOCK_SIZE) return LLVMConstInt(type, launch->block[it->axis], false);
  if (it->role == ROLE_GRID_SIZE) return LLVMConstInt(type, launch->grid[it->axis], false);
  if (it->role == ROLE_SHARED_SIZE) return LLVMConstInt(type, launch->shared, false);
  LLVMValueRef in[3] = {0};
  if (it->operands.count > 3) return NULL;
  for (int i = 0; i < it->operands.count; i++) {
    in[i] = constant_operand(e->flow, e->constants, n, i);
    if (!in[i]) return NULL;
  }
  if (LLVMIsABinaryOperator(it->value)) return LLVMBuildBinOp(folder, it->opcode, in[0], in[1], "");
  if (LLVMIsACastInst(it->value)) return LLVMBuildCast(folder, it->opcode, in[0], type, "");
  if (it->opcode == LLVMICmp) return LLVMBuildICmp(folder, LLVMGetICmpPredicate(it->value), in[0], in[1], "");
  if (it->opcode == LLVMSelect) return LLVMBuildSelect(folder, in[0], in[1], in[2], "");
  return it->opcode == LLVMFreeze ? in[0] : NULL;
}

void fold_constants(evaluator *e) {
  LLVMBuilderRef folder = LLVMCreateBuilderInContext(LLVMGetValueContext(kfjit_body(e->flow->kernel)));
  for (int n = 0; n < e->flow->nodes.count; n++) {
    LLVMValueRef v = node_at(e, n)->value;
    if (width_of(v) && LLVMGetTypeKind(LLVMTypeOf(v)) == LLVMIntegerTypeKind)
      e->constants[n] = LLVMIsAConstantInt(fold_node(e, folder, n));
  }
  LLVMDisposeBuilder(folder);
}

void mark_used(evaluator *e, int n, bool *seen) {
  if (n < 0 || seen[n]) return;
  const node *it = node_at(e, n);
  /* A comparison can see through an `or` whose value is unknown. */
  if (width_of(it->value) == 1 ? e->truths[n] && !e->truths[n]->yes
                               : e->values[n] && !e->values[n]->function && it->opcode != LLVMOr)
    return;
  seen[n] = true;
  if (it->role == ROLE_FIELD)
    e->summary->used[n] = e->constants[n], e->summary->periods[n] = MAX(e->periods[n], 1);
  else if (width_of(it->value) && it->opcode != LLVMLoad)
    EACH (operand, it->operands) mark_used(e, *operand, seen);
}

int_list roots_of(const flow *f, LLVMValueRef const *constants, int n, int operand) {
  int_list roots = {0}, seen = {0};
  typedef struct use {
    int node, operand;
  } use;
  LIST(use) work = {0};
  PUSH(work, (use){n, operand});
  for (int i = 0; i < work.count; i++) {
    int source = f->nodes.at[work.at[i].node].operands.at[work.at[i].operand], root = ANYWHERE;
    if (source < 0) {
      LLVMValueRef start = LLVMGetOperand(f->nodes.at[work.at[i].node].value, work.at[i].operand);
      if (LLVMIsNull(start) || LLVMIsUndef(start) || LLVMIsAGlobalVariable(start)) root = ROOT_ON_CHIP;
    } else {
      const node *it = &f->nodes.at[source];
      if (list_find(seen, source) >= 0) continue;
      PUSH(seen, source);
      int first = it->opcode == LLVMSelect, end = it->opcode == LLVMPHI || first ? it->operands.count : 1;
      LLVMValueRef condition = first && constants ? constant_operand(f, constants, source, 0) : NULL;
      if (condition) first += LLVMIsNull(condition), end = first + 1;
      if (it->opcode == LLVMPHI || it->opcode == LLVMSelect || it->opcode == LLVMGetElementPtr ||
          it->opcode == LLVMAddrSpaceCast || it->opcode == LLVMFreeze) {
        for (int next = first; next < end; next++) PUSH(work, (use){source, next});
        continue;
      }
      root = it->role == ROLE_FIELD ? source : it->opcode == LLVMAlloca ? ROOT_PRIVATE : ANYWHERE;
    }
    if (list_find(roots, root) < 0) PUSH(roots, root);
  }
  return roots;
}
