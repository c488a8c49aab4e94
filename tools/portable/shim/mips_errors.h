// Translates the error numbers that pass between a library and MIPS's libc.
//
// errno itself keeps MIPS's numbers, because libc, callers and callbacks all share it. Each access translates.

#pragma once

#include "common.h"

inline std::string mention(const Function &F) {
  return F.hasName() ? printable(F.getName()) : "a private function (build with -g to learn which)";
}

// Follows the address of errno to every load and store that may use it. Those test the address when they run.
class ErrnoAccesses {
  Job &J;
  Module &M;
  SmallPtrSet<Value *, 32> Seen;
  std::vector<Value *> Waiting;
  std::vector<Instruction *> Accesses;

  void follow(Value *Address) {
    if (Seen.insert(Address).second)
      Waiting.push_back(Address);
  }

  bool followResult(Function &F) {
    if (F.hasAddressTaken())
      return false;
    for (User *Call : F.users())
      if (isa<CallBase>(Call))
        follow(Call);
    return true;
  }

  bool followUse(Use &U) {
    auto *I = cast<Instruction>(U.getUser());
    if (isa<LoadInst, StoreInst>(I)) {
      Accesses.push_back(I);
      bool IsAddress = isa<LoadInst>(I) || U.getOperandNo() == StoreInst::getPointerOperandIndex();
      return IsAddress && getLoadStoreType(I)->isIntegerTy(32);
    }
    if (isa<PHINode, SelectInst, FreezeInst>(I)) {
      follow(I);
      return true;
    }
    if (isa<ReturnInst>(I))
      return I->getFunction()->hasLocalLinkage() && followResult(*I->getFunction());
    if (auto *Call = dyn_cast<CallBase>(I)) {
      Function *Callee = Call->getCalledFunction();
      if (!Callee || Callee->isDeclaration() || U.getOperandNo() >= Callee->arg_size() || Call->isByValArgument(U.getOperandNo()))
        return false;
      follow(Callee->getArg(U.getOperandNo()));
      return true;
    }
    return isa<ICmpInst>(I);
  }

  void translate(Instruction &Access) {
    IRBuilder<> B(&Access);
    auto *Helper = FunctionType::get(B.getInt32Ty(), {B.getPtrTy(), B.getInt32Ty()}, false);
    Value *Address = getLoadStorePointerOperand(&Access);
    if (isa<StoreInst>(Access)) {
      Access.setOperand(0, B.CreateCall(M.getOrInsertFunction("__sotrim_error_stored", Helper), {Address, Access.getOperand(0)}));
      return;
    }
    B.SetInsertPoint(Access.getNextNode());
    Value *Portable = B.CreateCall(M.getOrInsertFunction("__sotrim_error_loaded", Helper), {Address, &Access});
    Access.replaceUsesWithIf(Portable, [&](Use &U) { return U.getUser() != Portable; });
  }

public:
  ErrnoAccesses(Job &J, Module &M) : J(J), M(M) {}

  void run() {
    Function *Location = M.getFunction("__errno_location");
    if (Location && !followResult(*Location))
      J.fail("takes the address of __errno_location, so errno cannot be translated for MIPS");
    while (!Waiting.empty()) {
      Value *Address = Waiting.back();
      Waiting.pop_back();
      for (Use &U : Address->uses())
        if (!followUse(U))
          J.fail(mention(*cast<Instruction>(U.getUser())->getFunction()) +
                 " lets the address of errno escape, so errno cannot be translated for MIPS");
    }
    if (J.Errors.empty())
      for (Instruction *Access : Accesses)
        translate(*Access);
  }
};

// By the names that the imports have on ARM.
inline bool returnsErrorNumber(const Function &F) {
  StringRef Name = F.getName();
  if (!F.getReturnType()->isIntegerTy(32) ||
      is_contained({"posix_openpt", "pthread_equal", "pthread_getconcurrency", "pthread_self"}, Name))
    return false;
  return Name.starts_with("pthread_") || Name.starts_with("posix_") ||
         is_contained({"__xpg_strerror_r", "clock_getcpuclockid", "clock_nanosleep", "getgrgid_r", "getgrnam_r", "getlogin_r",
                       "getpwnam_r", "getpwuid_r", "ptsname_r", "readdir64_r", "sigwait", "ttyname_r"},
                      Name);
}

// Puts a function between Import and its users, which translates the error number that it returns.
inline void translateErrorResult(Function &Import) {
  Module &M = *Import.getParent();
  Function *Wrapper = Function::Create(Import.getFunctionType(), GlobalValue::InternalLinkage, Import.getName() + ".mips", M);
  Import.replaceAllUsesWith(Wrapper);
  Import.setLinkage(GlobalValue::ExternalLinkage);
  IRBuilder<> B(BasicBlock::Create(M.getContext(), "", Wrapper));
  SmallVector<Value *> Arguments(make_pointer_range(Wrapper->args()));
  Value *Error = B.CreateCall(&Import, Arguments);
  B.CreateRet(B.CreateCall(M.getOrInsertFunction("__sotrim_error_returned", B.getInt32Ty(), B.getInt32Ty()), Error));
}
