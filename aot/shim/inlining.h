// Inlining by size. It is stricter than LLVM's inliner, since a trial would count a lost protection as a gain.

#pragma once

#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/Target/TargetMachine.h>

// A function that may be inlined somewhere.
class Inlinable {
public:
  static std::optional<Inlinable> examine(llvm::Function &Callee);

  bool fits(llvm::CallBase &Call, llvm::TargetMachine &Machine, const llvm::TargetLibraryInfoImpl &Library) const;

private:
  llvm::Function *Callee;
  // In its locals and the arguments of its calls.
  uint64_t StackBytes = 0;
  bool MayLoseJump = false;
};

// Inlines each call of Callee in Caller. Returns false if one stays.
bool inlineCalls(llvm::Function &Caller, const llvm::Function &Callee);

// Clears up after inlining.
void simplify(llvm::Function &F, llvm::TargetMachine &Machine);
