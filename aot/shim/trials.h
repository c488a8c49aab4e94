// Compiles functions on trial, to learn how many bytes they take.

#pragma once

#include <llvm/IR/Module.h>
#include <llvm/Target/TargetMachine.h>

// A function as it is, or with its calls of another inlined.
struct Trial {
  llvm::Function *Of, *Inlined;
};

// Runs Job for each number below Count, on guarded threads. Returns false if any failed.
struct Workers {
  size_t Threads;
  bool (*Run)(size_t Threads, unsigned Count, void (*Job)(void *Data, unsigned Number), void *Data);
};

// The bytes of code for each trial, or none where it failed. The module stays as it is.
std::vector<std::optional<int64_t>> compileOnTrial(const llvm::Module &M, llvm::ArrayRef<Trial> Trials,
                                                   llvm::CodeGenOptLevel Level, Workers Pool);
