// What the parts of the shim share. shim.cpp includes them all, because LLVM's headers are slow to compile.

#pragma once

#include <llvm-c/Error.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/ADT/StringSet.h>
#include <llvm/BinaryFormat/Dwarf.h>
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/IR/AttributeMask.h>
#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Linker/Linker.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/JSON.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Utils/ModuleUtils.h>

#include <map>
#include <set>

using namespace llvm;

// These names and bits are stored in .abc files, so they never change.

// On a byval or sret parameter: the bits of its Shape.
constexpr StringLiteral ShapeAttribute = "sotrim-shape";
// On a parameter or result of the type char, which native code extends by its own sign.
constexpr StringLiteral CharAttribute = "sotrim-char";
// The section of functions that only code generation calls. They keep LLVM's own convention.
constexpr StringLiteral HelperSection = "sotrim.helper";
// The support library's replacement for a function of libc, and its name for the real one.
constexpr StringLiteral WrapperPrefix = "__sotrim_wrap_", NativePrefix = "__native_";
// Of C++, from cxx/exceptions.cpp.
constexpr StringLiteral Personality = "__gxx_personality_v0";

// All that the four calling conventions ask about a value, apart from its size. libc/support/stdarg.c reads it too.
struct Shape {
  enum : uint32_t {
    // One bit for each of the first two eightbytes.
    IntegerShift = 0,
    FloatShift = 2,
    // x86-64 passes it in memory, whatever its size.
    Memory = 1 << 4,
    Complex = 1 << 5,
    LongDouble = 1 << 6,
    // The size of each member, if they are one to four floating-point numbers of one type.
    UniformShift = 8,
    // The alignment that its members give it.
    AlignShift = 16,
  };
  uint32_t Bits = 0;

  bool has(uint32_t Flag) const { return Bits & Flag; }
  bool hasInteger(unsigned Eightbyte) const { return Bits >> (IntegerShift + Eightbyte) & 1; }
  bool hasFloat(unsigned Eightbyte) const { return Bits >> (FloatShift + Eightbyte) & 1; }
  unsigned uniform() const { return Bits >> UniformShift & 0xff; }
  unsigned align() const { return Bits >> AlignShift & 0xff; }
};

// One call from Rust: what it asks, and what it gets back.
struct Job {
  json::Object Request, Reply;
  std::vector<StringRef> Inputs;
  std::vector<std::string> Errors;
  LLVMContext Context;

  StringRef text(StringRef Key) const { return *Request.getString(Key); }
  bool flag(StringRef Key) const { return *Request.getBoolean(Key); }

  void fail(const Twine &Message) {
    if (!is_contained(Errors, Message.str()))
      Errors.push_back(Message.str());
  }

  std::unique_ptr<Module> parse(size_t Input) {
    Expected<std::unique_ptr<Module>> M = parseBitcodeFile(MemoryBufferRef(Inputs[Input], "portable"), Context);
    if (!M) {
      fail("LLVM " LLVM_VERSION_STRING " cannot read the bitcode: " + toString(M.takeError()));
      return nullptr;
    }
    return verify(**M) ? std::move(*M) : nullptr;
  }

  bool verify(const Module &M) {
    std::string Message;
    raw_string_ostream Stream(Message);
    if (verifyModule(M, &Stream))
      fail("invalid bitcode: " + StringRef(Message).split('\n').first);
    return Errors.empty();
  }

  // On a module or on one function.
  template <typename Unit> void runPasses(Unit &Code, StringRef Pipeline, TargetMachine *Machine = nullptr) {
    LLVMPassBuilderOptionsRef Options = LLVMCreatePassBuilderOptions();
    auto Handle = reinterpret_cast<LLVMTargetMachineRef>(Machine);
    LLVMErrorRef Error;
    if constexpr (std::is_same_v<Unit, Module>)
      Error = LLVMRunPasses(wrap(&Code), Pipeline.str().c_str(), Handle, Options);
    else
      Error = LLVMRunPassesOnFunction(wrap(&Code), Pipeline.str().c_str(), Handle, Options);
    if (Error)
      fail(toString(unwrap(Error)));
    LLVMDisposePassBuilderOptions(Options);
  }
};

// Whether the symbol has the linkage of C++.
inline bool isMangled(StringRef Name) { return Name.starts_with("_Z"); }

// Names of files need not be UTF-8, but JSON must be.
inline std::string printable(const Twine &Text) { return json::fixUTF8(Text.str()); }

inline std::string place(StringRef File, unsigned Line) { return printable(File + ":" + Twine(Line)); }

inline std::string place(const Function &F) {
  const DISubprogram *Info = F.getSubprogram();
  return Info ? place(Info->getFilename(), Info->getLine()) : printable(F.getParent()->getSourceFileName());
}

inline std::string place(const Instruction &I) {
  const DebugLoc &Where = I.getDebugLoc();
  return Where && Where.getLine() ? place(Where->getFilename(), Where.getLine()) : place(*I.getFunction());
}

// The calls that follow a calling convention.
inline std::vector<CallBase *> callsOf(Module &M) {
  std::vector<CallBase *> Calls;
  for (Function &F : M)
    for (Instruction &I : instructions(F))
      if (auto *Call = dyn_cast<CallBase>(&I); Call && !Call->getIntrinsicID() && !Call->isInlineAsm())
        Calls.push_back(Call);
  return Calls;
}

// A call of Old's callee that unwinds as Old does. It leaves B where the call has returned. The caller erases Old.
inline CallBase *callInstead(IRBuilder<> &B, CallBase &Old, FunctionType *NewType, ArrayRef<Value *> Arguments) {
  auto *Invoke = dyn_cast<InvokeInst>(&Old);
  if (!Invoke)
    return B.CreateCall(NewType, Old.getCalledOperand(), Arguments);
  BasicBlock *Next = Invoke->getNormalDest(), *Returned = BasicBlock::Create(Old.getContext(), "", Old.getFunction(), Next);
  Next->replacePhiUsesWith(Old.getParent(), Returned);
  CallBase *New = B.CreateInvoke(NewType, Old.getCalledOperand(), Returned, Invoke->getUnwindDest(), Arguments);
  B.SetInsertPoint(Returned);
  B.SetInsertPoint(B.CreateBr(Next));
  return New;
}

inline ArrayType *bytesType(LLVMContext &Context, uint64_t Size) {
  return ArrayType::get(Type::getInt8Ty(Context), Size);
}

inline AllocaInst *temporary(Function &F, Type *T, Align Alignment) {
  return new AllocaInst(T, 0, nullptr, Alignment, "", F.getEntryBlock().begin());
}

// A function in place of Old, with Old's name, uses and body. The caller replaces Old's arguments and erases it.
inline Function *retype(Function &Old, FunctionType *NewType, AttributeList Attributes) {
  Function *New = Function::Create(NewType, Old.getLinkage());
  Old.getParent()->getFunctionList().insert(Old.getIterator(), New);
  New->copyAttributesFrom(&Old);
  New->setAttributes(Attributes);
  New->setComdat(Old.getComdat());
  New->copyMetadata(&Old, 0);
  New->takeName(&Old);
  New->splice(New->begin(), &Old);
  Old.replaceAllUsesWith(New);
  return New;
}

inline std::vector<ReturnInst *> returnsOf(Function &F) {
  std::vector<ReturnInst *> Returns;
  for (BasicBlock &Block : F)
    if (auto *Return = dyn_cast<ReturnInst>(Block.getTerminator()))
      Returns.push_back(Return);
  return Returns;
}

// The attributes of a function that now passes a value through memory.
inline AttributeSet mayUseMemory(LLVMContext &Context, AttributeSet Attributes) {
  for (auto Kind : {Attribute::Memory, Attribute::Speculatable, Attribute::AllocSize, Attribute::AllocKind})
    Attributes = Attributes.removeAttribute(Context, Kind);
  return Attributes;
}

// Makes a declaration mean the global symbol Name.
inline void redirect(GlobalValue &Declaration, StringRef Name) {
  GlobalValue *Existing = Declaration.getParent()->getNamedValue(Name);
  if (Existing && !Existing->hasLocalLinkage()) {
    Declaration.replaceAllUsesWith(Existing);
    Declaration.eraseFromParent();
    return;
  }
  if (Existing)
    Existing->setName(Name + ".local");
  Declaration.setName(Name);
}
