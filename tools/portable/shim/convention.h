// How each target's calling convention passes a value, in the terms that LLVM's back ends understand.

#pragma once

#include "common.h"

struct Passing {
  enum Kind {
    // As it is.
    Plain,
    // As the target's long double.
    LongDouble,
    // A struct, as the values of Pieces.
    InPieces,
    // A struct that the back end copies to the stack, or a result that the callee stores.
    InMemory,
    // The address of a copy that the caller makes.
    ByAddress,
  } How = Plain;
  struct Piece {
    Type *T;
    uint64_t Offset;
  };
  SmallVector<Piece, 2> Pieces;
  uint64_t Size = 0;
  // Of the type, and of its place on the stack.
  Align Alignment, StackAlignment;
};

// Plans one signature: the result first, then each argument in order.
class Convention {
  LLVMContext &Context;
  const Triple &Target;
  bool UsesFloatRegisters;
  // x86-64 passes a struct in registers only if all of it fits.
  unsigned FreeIntegers = 6, FreeFloats = 8;

  Type *floating(unsigned Size) { return Size == 4 ? Type::getFloatTy(Context) : Type::getDoubleTy(Context); }
  Type *integer(unsigned Size) { return Type::getIntNTy(Context, Size * 8); }

  static void inOnePiece(Passing &P, Type *T) {
    P.How = Passing::InPieces;
    P.Pieces = {{T, 0}};
  }

  void x86_64(Passing &P, Shape Form, bool IsResult) {
    P.StackAlignment = std::max(P.Alignment, Align(8));
    unsigned Integers = 0, Floats = 0;
    for (unsigned I = 0; I < 2 && !Form.has(Shape::Memory); ++I) {
      uint64_t Size = P.Size - I * 8 <= 4 ? 4 : 8;
      if (Form.hasInteger(I) || Form.hasFloat(I)) {
        ++(Form.hasInteger(I) ? Integers : Floats);
        P.Pieces.push_back({Form.hasInteger(I) ? integer(Size) : floating(Size), I * 8});
      }
    }
    if (Form.has(Shape::Memory) || Integers > FreeIntegers || Floats > FreeFloats) {
      FreeIntegers -= IsResult;
      return;
    }
    P.How = Passing::InPieces;
    FreeIntegers -= IsResult ? 0 : Integers;
    FreeFloats -= IsResult ? 0 : Floats;
  }

  void aarch64(Passing &P, Shape Form, bool IsResult) {
    if (Form.uniform()) {
      inOnePiece(P, ArrayType::get(floating(Form.uniform()), P.Size / Form.uniform()));
      P.StackAlignment = Align(Form.align() >= 16 ? 16 : 8);
    } else if (P.Size > 16) {
      P.How = IsResult ? Passing::InMemory : Passing::ByAddress;
    } else {
      inOnePiece(P, P.Size <= 8 ? integer(8) : Form.align() >= 16 ? integer(16) : ArrayType::get(integer(8), 2));
    }
  }

  void arm(Passing &P, Shape Form, bool IsResult) {
    unsigned Word = Form.align() >= 8 ? 8 : 4;
    if (Form.uniform() && UsesFloatRegisters) {
      inOnePiece(P, ArrayType::get(floating(Form.uniform()), P.Size / Form.uniform()));
      P.StackAlignment = Align(Word > Form.uniform() ? Word : 1);
    } else if (IsResult) {
      if (P.Size <= 4)
        inOnePiece(P, integer(4));
    } else if (P.Size <= 64) {
      inOnePiece(P, ArrayType::get(integer(Word), divideCeil(P.Size, Word)));
    } else {
      P.StackAlignment = Align(Word);
    }
  }

  void i386(Passing &P, Shape Form, bool IsResult) {
    P.StackAlignment = Align(4);
    if (IsResult && Form.has(Shape::Complex) && P.Size == 8)
      inOnePiece(P, integer(8));
  }

  // The o32 convention.
  void mips(Passing &P, Shape Form, bool IsResult) {
    unsigned Word = P.Alignment >= 8 ? 8 : 4;
    if (IsResult) {
      if (Form.has(Shape::Complex)) {
        P.How = Passing::InPieces;
        P.Pieces = {{floating(Form.uniform()), 0}, {floating(Form.uniform()), Form.uniform()}};
      }
    } else if (P.Size <= 64) {
      P.How = Passing::InPieces;
      for (uint64_t Offset = 0; Offset < P.Size; Offset += Word)
        P.Pieces.push_back({integer(Word), Offset});
    } else {
      P.StackAlignment = Align(Word);
    }
  }

public:
  Convention(LLVMContext &Context, const Triple &Target, bool IsVariadic)
      : Context(Context), Target(Target), UsesFloatRegisters(Target.isHardFloatABI() && !IsVariadic) {}

  static Type *longDouble(LLVMContext &Context, const Triple &Target) {
    if (Target.isAArch64() || (Target.isAndroid() && Target.isArch64Bit()))
      return Type::getFP128Ty(Context);
    return Target.isX86() && !Target.isAndroid() ? Type::getX86_FP80Ty(Context) : Type::getDoubleTy(Context);
  }

  Passing scalar(Type *T, bool IsResult, bool StaysPortable) {
    Passing P;
    if (T->isFP128Ty() && !StaysPortable && longDouble(Context, Target) != T)
      P.How = Passing::LongDouble;
    else if (!IsResult && (T->isFloatingPointTy() || T->isVectorTy()))
      FreeFloats -= FreeFloats > 0;
    else if (unsigned Count = T->isIntegerTy() && T->getIntegerBitWidth() > 64 ? 2 : 1; !IsResult && Count <= FreeIntegers)
      FreeIntegers -= Count;
    return P;
  }

  Passing aggregate(uint64_t Size, Align Alignment, Shape Form, bool IsResult) {
    Passing P{Passing::InMemory, {}, Size, Alignment};
    if (Target.getArch() == Triple::x86_64)
      x86_64(P, Form, IsResult);
    else if (Target.isAArch64())
      aarch64(P, Form, IsResult);
    else if (Target.isX86())
      i386(P, Form, IsResult);
    else if (Target.isMIPS())
      mips(P, Form, IsResult);
    else
      arm(P, Form, IsResult);
    return P;
  }
};
