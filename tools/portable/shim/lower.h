// Turns a portable module into the bitcode that clang would have made for one target.

#pragma once

#include "calls.h"
#include "counting.h"
#include "freeze.h"
#include "mips.h"

inline std::unique_ptr<TargetMachine> machineFor(Job &J) {
  Triple Name(J.text("triple"));
  if (Name.isMIPS())
    registerMips();
  std::string Message;
  const Target *Backend = TargetRegistry::lookupTarget(Name, Message);
  if (!Backend) {
    J.fail("this installer has no code generator for " + Name.getArchName());
    return nullptr;
  }
  // LLVM only warns of a name that it does not know.
  std::unique_ptr<MCSubtargetInfo> Known(Backend->createMCSubtargetInfo(Name, "", ""));
  if (!Known->isCPUStringValid(J.text("cpu")))
    J.fail("LLVM knows no CPU named " + J.text("cpu") + " for this target");
  for (StringRef Feature : split(J.text("features"), ','))
    if (!Feature.empty() && none_of(Known->getAllProcessorFeatures(), [&](auto &It) { return Feature.drop_front() == It.Key; }))
      J.fail("LLVM knows no feature named " + Feature.drop_front() + " for this target");
  if (!J.Errors.empty())
    return nullptr;
  std::unique_ptr<TargetMachine> Machine(
      Backend->createTargetMachine(Name, J.text("cpu"), J.text("features"), TargetOptions(), Reloc::PIC_));
  for (StringRef Need : split(J.text("required_features"), ',')) {
    auto Features = Known->getAllProcessorFeatures();
    auto *Feature = find_if(Features, [&](auto &It) { return Need.drop_front() == It.Key; });
    if (Machine->getMCSubtargetInfo()->hasFeature(Feature->Value) != Need.starts_with("+"))
      J.fail("the target's ABI needs a CPU with " + Need);
  }
  return J.Errors.empty() ? std::move(Machine) : nullptr;
}

// The support library tests these, and so holds the code for every target until now.
inline void settleConstants(Job &J, Module &M) {
  for (auto &[Name, Number] : *J.Request.getObject("constants"))
    if (GlobalVariable *Variable = M.getNamedGlobal(Name); Variable && Variable->getValueType()->isIntegerTy(32)) {
      Variable->setInitializer(ConstantInt::get(Variable->getValueType(), *Number.getAsInteger()));
      Variable->setLinkage(GlobalValue::InternalLinkage);
      Variable->setConstant(true);
    }
  J.runPasses(M, "always-inline,function(instsimplify,simplifycfg,instsimplify,simplifycfg),globaldce");
}

inline void renameImports(Job &J, Module &M) {
  std::vector<std::pair<GlobalValue *, std::string>> Renamed;
  for (GlobalValue &Symbol : M.global_values()) {
    StringRef Name = Symbol.getName();
    Name.consume_front(NativePrefix);
    Name = J.Request.getObject("renames")->getString(Name).value_or(Name);
    if (Symbol.isDeclaration() && Name != Symbol.getName())
      Renamed.emplace_back(&Symbol, Name.str());
  }
  // One may take the name that another gives up.
  for (auto &[Symbol, Name] : Renamed)
    Symbol->setName("");
  for (auto &[Symbol, Name] : Renamed)
    redirect(*Symbol, Name);
}

inline void describeTarget(Job &J, Module &M) {
  const Triple &Target = M.getTargetTriple();
  M.setPICLevel(PICLevel::BigPIC);
  M.addModuleFlag(Module::Error, "wchar_size", 4);
  for (Function &F : M) {
    if (F.isDeclaration())
      continue;
    F.addFnAttr("target-cpu", J.text("cpu"));
    F.addFnAttr("target-features", J.text("features"));
    F.setUWTableKind(UWTableKind::Async);
    if (Target.isAArch64())
      F.addFnAttr("frame-pointer", "non-leaf-no-reserve");
  }
  // Native code for x86-64 may rely on this alignment of an array.
  for (GlobalVariable &Variable : M.globals())
    if (Target.getArch() == Triple::x86_64 && Variable.hasInitializer() && !Variable.hasLocalLinkage() &&
        !Variable.hasSection() && !Variable.hasAppendingLinkage() &&
        M.getDataLayout().getTypeAllocSize(Variable.getValueType()) >= 16)
      Variable.setAlignment(std::max(Variable.getAlign().valueOrOne(), Align(16)));
}

inline std::unique_ptr<Module> lower(Job &J) {
  std::unique_ptr<TargetMachine> Machine = machineFor(J);
  std::unique_ptr<Module> M = Machine ? J.parse(0) : nullptr;
  if (!M)
    return nullptr;
  if (M->getDataLayout().getPointerSize() != Machine->getPointerSize(0)) {
    J.fail("the module's pointers have the wrong width");
    return nullptr;
  }
  Freezer(J, *M, Machine->createDataLayout()).run();
  M->setTargetTriple(Machine->getTargetTriple());
  bool IsMips = M->getTargetTriple().isMIPS();
  if (IsMips) {
    refuseRealignedVariadics(J, *M);
    LoneReals(J, *M).run();
  }
  CallLowering(J, *M).run();
  if (!J.verify(*M))
    return nullptr;
  settleConstants(J, *M);
  renameImports(J, *M);
  if (IsMips)
    adaptToMips(J, *M);
  describeTarget(J, *M);
  if (IsMips && !J.verify(*M))
    return nullptr;
  if (J.flag("instrument"))
    addCounters(J, *M, *Machine);
  const json::Object *Profile = J.Request.getObject("profile");
  if (Profile)
    followCounts(J, *M, *Machine, *Profile);
  J.runPasses(*M, J.text("passes"), Machine.get());
  if (Profile)
    speedUpHotLoops(J, *M, *Machine);
  GlobalValue *Handle = M->getNamedValue("__dso_handle");
  J.Reply["registers_handlers"] = Handle && !Handle->use_empty();
  J.Reply["unwinds"] = M->getFunction(Personality) != nullptr;
  J.Reply["has_thread_locals"] = any_of(M->globals(), [](GlobalVariable &V) { return V.isThreadLocal(); });
  return M;
}
