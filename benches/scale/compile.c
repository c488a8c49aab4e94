// Optimises a small module and compiles it for several machines, so that much of LLVM runs.
#include <llvm-c/Core.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <stdio.h>

#define START(name) \
  LLVMInitialize##name##TargetInfo(), LLVMInitialize##name##Target(), LLVMInitialize##name##TargetMC(), \
      LLVMInitialize##name##AsmPrinter()

int main(int count, char **arguments) {
  START(X86), START(AArch64), START(ARM), START(RISCV);
  const char *triples[] = {"x86_64-linux-gnu", "aarch64-linux-gnu", "thumbv7-linux-gnueabihf", "riscv64-linux-gnu"};
  for (int index = 0; index < 4 && count == 2; index++) {
    char *error;
    LLVMMemoryBufferRef text, assembly;
    LLVMModuleRef module;
    LLVMTargetRef target;
    if (LLVMCreateMemoryBufferWithContentsOfFile(arguments[1], &text, &error)) return 1;
    if (LLVMParseIRInContext(LLVMContextCreate(), text, &module, &error)) return 1;
    if (LLVMGetTargetFromTriple(triples[index], &target, &error)) return 1;
    LLVMTargetMachineRef machine = LLVMCreateTargetMachine(target, triples[index], "", "", LLVMCodeGenLevelDefault,
                                                           LLVMRelocPIC, LLVMCodeModelDefault);
    LLVMSetTarget(module, triples[index]);
    LLVMSetModuleDataLayout(module, LLVMCreateTargetDataLayout(machine));
    if (LLVMRunPasses(module, "default<O2>", machine, LLVMCreatePassBuilderOptions())) return 1;
    if (LLVMTargetMachineEmitToMemoryBuffer(machine, module, LLVMAssemblyFile, &error, &assembly)) return 1;
    fwrite(LLVMGetBufferStart(assembly), 1, LLVMGetBufferSize(assembly), stdout);
  }
  return count != 2;
}
