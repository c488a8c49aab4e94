// Puts the adapter of mips/adapter.c between a module that was settled for ARM and the libc of MIPS.

#pragma once

#include "link.h"
#include "mips_calls.h"

#include <llvm/Config/Targets.h>
#include <llvm/Support/TargetSelect.h>

constexpr StringLiteral AdapterPrefix = "__sotrim_mips_";

// The other back ends are registered before the shim is called.
inline void registerMips() {
#if LLVM_HAS_MIPS_TARGET && !defined SOTRIM_NO_MIPS
  LLVMInitializeMipsTargetInfo();
  LLVMInitializeMipsTarget();
  LLVMInitializeMipsTargetMC();
  LLVMInitializeMipsAsmPrinter();
#endif
}

// A request says how large its argument is and which way it goes, in bits that MIPS places otherwise.
inline void refuseUnknownRequests(Job &J, Module &M, Module &Adapter) {
  Function *Control = M.getFunction("ioctl");
  if (!Control || !Control->isDeclaration())
    return;
  Constant *Known = Adapter.getNamedGlobal("__sotrim_device_requests")->getInitializer();
  for (User *U : Control->users()) {
    auto *Call = dyn_cast<CallBase>(U);
    bool IsCalled = Call && Call->getCalledOperand() == Control && Call->arg_size() > 1;
    auto *Request = IsCalled ? dyn_cast<ConstantInt>(Call->getArgOperand(1)) : nullptr;
    if (Request && none_of(Known->operands(), [&](Value *Pair) { return cast<Constant>(Pair)->getAggregateElement(0u) == Request; }))
      J.fail("the ioctl request 0x" + utohexstr(Request->getZExtValue(), true) + " in " + mention(*Call->getFunction()) +
             " has no translation for MIPS");
  }
}

// The job's second input is the adapter.
inline void adaptToMips(Job &J, Module &M) {
  std::unique_ptr<Module> Adapter = J.parse(1);
  if (!Adapter)
    return;
  refuseUnknownRequests(J, M, *Adapter);
  ErrnoAccesses(J, M).run();
  std::vector<Function *> Imports;
  for (Function &F : M)
    if (isFromLibc(J, F))
      Imports.push_back(&F);
  for (Function *Import : Imports) {
    if (returnsErrorNumber(*Import))
      translateErrorResult(*Import);
    if (std::string Name = (AdapterPrefix + Import->getName()).str(); Adapter->getFunction(Name)) {
      Import->setLinkage(GlobalValue::ExternalLinkage);
      redirect(*Import, Name);
    }
  }

  for (NamedMDNode &Node : make_early_inc_range(Adapter->named_metadata()))
    Node.eraseFromParent();
  Adapter->setTargetTriple(M.getTargetTriple());
  Linker::linkModules(M, std::move(Adapter), Linker::LinkOnlyNeeded, [](Module &Whole, const StringSet<> &Added) {
    for (const auto &Name : Added)
      if (GlobalValue *Symbol = Whole.getNamedValue(Name.getKey()))
        internalize(*Symbol);
  });
}
