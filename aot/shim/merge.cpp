// Merges functions that differ only in a few constants or callees, as the instances of a template do.
//
//   f(p) { ...; log(p, 1); ...; less_f(p); }        f(p) { return f.merged(p, 1, less_f); }
//   g(p) { ...; log(p, 2); ...; less_g(p); }   =>   g(p) { return f.merged(p, 2, less_g); }
//
// Each keeps its name and its address. All arguments go in registers, so its call is a jump, and the stack is as deep
// as it was. An import never becomes a pointer, which would bind it at load time. Nor does any callee where calls
// through pointers are checked or hardened.

#include "calls.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/SmallVectorExtras.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/StructuralHash.h>
#include <llvm/Transforms/Utils/Local.h>

#include <deque>
#include <map>
#include <set>

using namespace llvm;

namespace {

// These keep the time linear: how many families a function is compared with, and how large one gets.
constexpr unsigned MostComparisons = 8, MostMembers = 64;

// An instruction and one of its operands, by number.
using Place = std::pair<unsigned, unsigned>;

struct Body {
  Function *Of;
  std::vector<Instruction *> Instructions;
  // Of its arguments, blocks and instructions.
  DenseMap<const Value *, unsigned> Numbers;

  explicit Body(Function &F) : Of(&F) {
    for (Argument &Parameter : F.args())
      Numbers.try_emplace(&Parameter, Numbers.size());
    for (BasicBlock &Block : F) {
      Numbers.try_emplace(&Block, Numbers.size());
      for (Instruction &I : Block) {
        Numbers.try_emplace(&I, Numbers.size());
        Instructions.push_back(&I);
      }
    }
  }

  Value *at(Place Where) const { return Instructions[Where.first]->getOperand(Where.second); }
};

// The functions that a pointer may lead to, and those that may call through one.
struct Pointers {
  DenseSet<const Function *> To, From;

  Pointers(const Module &M, bool AreChecked) {
    for (const char *Name : {"kcfi", "Cross-DSO CFI", "cf-protection-branch", "branch-target-enforcement"})
      if (auto *Flag = mdconst::dyn_extract_or_null<ConstantInt>(M.getModuleFlag(Name)))
        AreChecked |= !Flag->isZero();
    auto IsChecked = [](const Function &F) {
      return F.hasFnAttribute("branch-target-enforcement") || F.hasFnAttribute("ptrauth-calls");
    };
    if (AreChecked || M.getModuleFlag("CFI Canonical Jump Tables") || any_of(M, IsChecked))
      return;
    for (const Function &F : M) {
      StringRef Features = F.getFnAttribute("target-features").getValueAsString();
      if (!Features.contains("+retpoline") && !Features.contains("+lvi-") && !Features.contains("+harden-sls"))
        From.insert(&F);
      if (isOrdinary(F) && F.isDSOLocal() && !F.isInterposable() && !F.isVarArg())
        To.insert(&F);
    }
  }
};

// Through a pointer, the call has only its own attributes to go by.
bool mayCallThroughPointer(const CallBase &Call, const Pointers &Allowed) {
  const Function *Callee = Call.getCalledFunction();
  if (!Allowed.To.contains(Callee) || !Allowed.From.contains(Call.getFunction()))
    return false;
  AttributeList Own = Call.getAttributes(), Declared = Callee->getAttributes();
  for (unsigned Index : Declared.indexes())
    for (Attribute::AttrKind Kind :
         {Attribute::ZExt, Attribute::SExt, Attribute::InReg, Attribute::StructRet, Attribute::ByVal, Attribute::ByRef,
          Attribute::Nest, Attribute::InAlloca, Attribute::Preallocated, Attribute::SwiftSelf, Attribute::SwiftAsync,
          Attribute::SwiftError, Attribute::StackAlignment})
      if (Own.getAttributeAtIndex(Index, Kind) != Declared.getAttributeAtIndex(Index, Kind))
        return false;
  return true;
}

// Whether the operand can be an argument, and costs little time as one.
bool mayVary(const Instruction &I, unsigned Operand, const Pointers &Allowed) {
  const Value *Given = I.getOperand(Operand);
  auto *Call = dyn_cast<CallBase>(&I);
  if (isa<IntrinsicInst>(I) || !canReplaceOperandWithVariable(&I, Operand))
    return false;
  if (Call && Call->isCallee(&I.getOperandUse(Operand)))
    return mayCallThroughPointer(*Call, Allowed);
  if (!Call && !isa<StoreInst, LoadInst, ICmpInst, SelectInst, PHINode, ReturnInst>(I))
    return false;
  if (auto *Number = dyn_cast<ConstantInt>(Given))
    return Number->getType()->isIntegerTy() && Number->getBitWidth() <= I.getDataLayout().getPointerSizeInBits();
  if (!Given->getType()->isPointerTy() || Given->getType()->getPointerAddressSpace() != 0)
    return false;
  auto *Global = dyn_cast<GlobalValue>(Given);
  return isa<ConstantPointerNull>(Given) || (Global && !Global->isThreadLocal());
}

// Adds the places where they differ, or returns false if they differ in anything else.
bool compare(const Body &One, const Body &Other, const Pointers &Allowed, std::set<Place> &Differences) {
  const Function &F = *One.Of, &G = *Other.Of;
  auto Personality = [](const Function &Of) { return Of.hasPersonalityFn() ? Of.getPersonalityFn() : nullptr; };
  if (F.getFunctionType() != G.getFunctionType() || F.getAttributes() != G.getAttributes() ||
      F.getCallingConv() != G.getCallingConv() || Personality(F) != Personality(G) ||
      F.getSectionPrefix() != G.getSectionPrefix() || One.Instructions.size() != Other.Instructions.size())
    return false;
  auto Match = [&](const Value *A, const Value *B) {
    auto First = One.Numbers.find(A), Second = Other.Numbers.find(B);
    if (First == One.Numbers.end() || Second == Other.Numbers.end())
      return A == B;
    return First->second == Second->second;
  };
  for (auto [Number, A, B] : enumerate(One.Instructions, Other.Instructions)) {
    if (!Match(A, B) || !A->isSameOperationAs(B) || !A->hasSameSubclassOptionalData(B))
      return false;
    if (auto *Call = dyn_cast<CallBase>(A); Call && Call->getFunctionType() != cast<CallBase>(B)->getFunctionType())
      return false;
    if (auto *Pad = dyn_cast<LandingPadInst>(A); Pad && Pad->isCleanup() != cast<LandingPadInst>(B)->isCleanup())
      return false;
    if (auto *Phi = dyn_cast<PHINode>(A); Phi && !llvm::equal(Phi->blocks(), cast<PHINode>(B)->blocks(), Match))
      return false;
    // The values of its cases are no operands.
    auto SameCase = [](const auto &First, const auto &Second) { return First.getCaseValue() == Second.getCaseValue(); };
    if (auto *Switch = dyn_cast<SwitchInst>(A);
        Switch && !llvm::equal(Switch->cases(), cast<SwitchInst>(B)->cases(), SameCase))
      return false;
    for (unsigned Operand = 0; Operand < A->getNumOperands(); ++Operand)
      if (!Match(A->getOperand(Operand), B->getOperand(Operand))) {
        if (!mayVary(*A, Operand, Allowed) || !mayVary(*B, Operand, Allowed))
          return false;
        Differences.insert({Number, Operand});
      }
  }
  return true;
}

struct Family {
  std::vector<const Body *> Members;
  std::set<Place> Differences;

  // A new parameter for each list of the members' values, with the places that it serves.
  std::vector<std::vector<Place>> parameters() const {
    std::map<std::vector<Value *>, size_t> Known;
    std::vector<std::vector<Place>> Parameters;
    for (Place Where : Differences) {
      std::vector<Value *> Values;
      for (const Body *Member : Members)
        Values.push_back(Member->at(Where));
      auto [Entry, IsNew] = Known.try_emplace(std::move(Values), Parameters.size());
      if (IsNew)
        Parameters.emplace_back();
      Parameters[Entry->second].push_back(Where);
    }
    return Parameters;
  }

  bool admit(const Body &New, const Pointers &Allowed, size_t Registers) {
    if (Members.size() == MostMembers)
      return false;
    std::set<Place> Before = Differences;
    Members.push_back(&New);
    if (compare(*Members.front(), New, Allowed, Differences) && New.Of->arg_size() + parameters().size() <= Registers)
      return true;
    Members.pop_back();
    Differences = std::move(Before);
    return false;
  }

  // In instructions. Equal members would fold anyway, and much of the rest would be outlined.
  bool pays() const {
    std::set<std::vector<Value *>> Distinct;
    for (const Body *Member : Members) {
      std::vector<Value *> Values;
      for (Place Where : Differences)
        Values.push_back(Member->at(Where));
      Distinct.insert(std::move(Values));
    }
    size_t Count = parameters().size(), Size = Members.front()->Instructions.size();
    size_t Added = Distinct.size() * (Count + 1) + 2 * Count + Differences.size() / 2;
    return (Distinct.size() - 1) * Size > 2 * Added;
  }
};

// What holds for only some members, such as the range of a load, holds no more.
void keepCommonMetadata(const Family &Alike) {
  for (auto [Number, Kept] : enumerate(Alike.Members.front()->Instructions)) {
    SmallVector<std::pair<unsigned, MDNode *>> All;
    Kept->getAllMetadataOtherThanDebugLoc(All);
    for (auto [Kind, Node] : All) {
      auto Agrees = [&](const Body *Member) { return Member->Instructions[Number]->getMetadata(Kind) == Node; };
      if (Kind != LLVMContext::MD_DIAssignID && !all_of(Alike.Members, Agrees))
        Kept->setMetadata(Kind, nullptr);
    }
  }
}

void forward(Function &From, Function &To, ArrayRef<Value *> Constants) {
  for (BasicBlock &Block : From)
    Block.dropAllReferences();
  while (!From.empty())
    From.begin()->eraseFromParent();
  From.setPersonalityFn(nullptr);
  IRBuilder<> Builder(BasicBlock::Create(From.getContext(), "", &From));
  if (DISubprogram *Source = From.getSubprogram())
    Builder.SetCurrentDebugLocation(DILocation::get(From.getContext(), Source->getScopeLine(), 0, Source));
  SmallVector<Value *> Arguments(make_pointer_range(From.args()));
  append_range(Arguments, Constants);
  CallInst *Call = Builder.CreateCall(&To, Arguments);
  Call->setCallingConv(To.getCallingConv());
  Call->setAttributes(To.getAttributes().removeFnAttributes(From.getContext()));
  Call->setTailCall();
  if (Call->getType()->isVoidTy())
    Builder.CreateRetVoid();
  else
    Builder.CreateRet(Call);
}

void merge(const Family &Alike) {
  const Body &Model = *Alike.Members.front();
  Function &First = *Model.Of;
  std::vector<std::vector<Place>> Parameters = Alike.parameters();
  std::vector<SmallVector<Value *>> Constants;
  for (const Body *Member : Alike.Members)
    Constants.push_back(map_to_vector(Parameters, [&](const auto &Places) { return Member->at(Places.front()); }));
  keepCommonMetadata(Alike);

  SmallVector<Type *> Types(First.getFunctionType()->params());
  for (Value *Constant : Constants.front())
    Types.push_back(Constant->getType());
  Function *Merged = Function::Create(FunctionType::get(First.getReturnType(), Types, /*isVarArg=*/false),
                                      GlobalValue::InternalLinkage, First.getName() + ".merged");
  First.getParent()->getFunctionList().insert(First.getIterator(), Merged);
  Merged->setCallingConv(First.getCallingConv());
  Merged->setUnnamedAddr(GlobalValue::UnnamedAddr::Global);
  Merged->setAttributes(First.getAttributes());
  Merged->removeFnAttr(Attribute::Memory);
  Merged->removeFnAttr(Attribute::NoRecurse);
  if (First.hasPersonalityFn())
    Merged->setPersonalityFn(First.getPersonalityFn());
  Merged->copyMetadata(&First, 0);
  First.setSubprogram(nullptr);
  Merged->splice(Merged->begin(), &First);
  for (Argument &Old : First.args())
    Old.replaceAllUsesWith(Merged->getArg(Old.getArgNo()));
  for (auto [Number, Places] : enumerate(Parameters))
    for (auto [Index, Operand] : Places)
      Model.Instructions[Index]->setOperand(Operand, Merged->getArg(First.arg_size() + Number));
  for (auto [Member, Own] : zip(Alike.Members, Constants))
    forward(*Member->Of, *Merged, Own);
}

bool mayMerge(const Function &F) {
  if (!isOrdinary(F) || F.isVarArg() || F.hasSection() || F.hasPrefixData() || F.hasAvailableExternallyLinkage() ||
      F.hasFnAttribute(Attribute::NoMerge) || F.hasFnAttribute(Attribute::Hot) ||
      F.getFnAttribute("disable-tail-calls").getValueAsBool() || F.hasFnAttribute(Attribute::StackProtectReq) ||
      slotCount(*F.getParent(), F.getFunctionType(), F.getAttributes()) != F.arg_size() || F.hasStructRetAttr())
    return false;
  // A large result takes a register of its own.
  Type *Result = F.getReturnType();
  if (F.arg_empty() && !Result->isVoidTy() && !Result->isPointerTy() && !Result->isIntegerTy(32))
    return false;
  SmallVector<std::pair<unsigned, MDNode *>> Attached;
  F.getAllMetadata(Attached);
  for (unsigned Kind : make_first_range(Attached))
    if (!is_contained({LLVMContext::MD_dbg, LLVMContext::MD_prof, LLVMContext::MD_section_prefix}, Kind))
      return false;
  auto IsUnique = [](const Instruction &I) {
    auto *Call = dyn_cast<CallBase>(&I);
    return Call && (Call->cannotMerge() || Call->hasFnAttr(Attribute::ReturnsTwice));
  };
  return none_of(F, [](const BasicBlock &Block) { return Block.hasAddressTaken(); }) &&
         none_of(instructions(F), IsUnique);
}

} // namespace

// With Always, it merges whether or not that pays. ChecksBranches says that the output demands landing pads.
extern "C" void sotrim_merge_functions(LLVMModuleRef Handle, bool Always, bool ChecksBranches) {
  Module &M = *unwrap(Handle);
  Pointers Allowed(M, ChecksBranches);
  size_t Registers = argumentRegisters(M.getTargetTriple()).size();
  MapVector<stable_hash, SmallVector<Function *, 1>> ByShape;
  for (Function &F : M)
    if (F.arg_size() < Registers && mayMerge(F))
      ByShape[StructuralHash(F) >> 1].push_back(&F);
  for (const auto &Functions : make_second_range(ByShape)) {
    if (Functions.size() < 2)
      continue;
    std::deque<Body> Bodies;
    std::vector<Family> Families;
    for (Function *F : Functions) {
      const Body &New = Bodies.emplace_back(*F);
      auto Recent = MutableArrayRef(Families).take_back(MostComparisons);
      if (none_of(Recent, [&](Family &Each) { return Each.admit(New, Allowed, Registers); }))
        Families.push_back({{&New}, {}});
    }
    for (const Family &Alike : Families)
      if (!Alike.Differences.empty() && (Always || Alike.pays()))
        merge(Alike);
  }
}
