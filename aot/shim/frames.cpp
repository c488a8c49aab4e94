// Frame pointers, for a machine that passes arguments on the stack.
//
// Without one, each push of an argument needs an unwind rule, and each slot of the frame takes a byte more to name.

#include "calls.h"

#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>

using namespace llvm;

extern "C" void sotrim_use_frame_pointers(LLVMModuleRef Handle) {
  auto IsCall = [](const Instruction &I) { return isa<CallBase>(I) && !isa<IntrinsicInst>(I); };
  for (Function &F : *unwrap(Handle))
    if (isOrdinary(F) && F.needsUnwindTableEntry() && any_of(instructions(F), IsCall))
      F.addFnAttr("frame-pointer", "all");
}
