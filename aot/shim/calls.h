// What the steps that change a function's convention or its frame must know of it.

#pragma once

#include <llvm/ADT/SmallVector.h>
#include <llvm/IR/Module.h>

// LLVM's names for the registers that take the first pointers and integers.
llvm::SmallVector<llvm::StringRef> argumentRegisters(const llvm::Triple &Target);

// How many of the first arguments go in those registers, one each. It stops at the first for which that is not plain
// to see.
unsigned slotCount(const llvm::Module &M, llvm::FunctionType *Type, llvm::AttributeList Attributes);

// Whether the convention is the target's usual one, or `fastcc`.
bool isUsualConvention(llvm::CallingConv::ID Convention);

// Whether the function is compiled for size in the usual way, and nothing else has a claim on its registers, its frame
// or its entry.
bool isOrdinary(const llvm::Function &F);
