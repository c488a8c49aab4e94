// Joins the modules of a library, and adds the parts of the support library that they use.

#pragma once

#include "common.h"

inline void internalize(GlobalValue &Symbol) {
  if (Symbol.isDeclarationForLinker() || Symbol.hasAppendingLinkage() || Symbol.hasLocalLinkage())
    return;
  Symbol.setLinkage(GlobalValue::InternalLinkage);
  if (auto *Object = dyn_cast<GlobalObject>(&Symbol))
    Object->setComdat(nullptr);
}

inline bool usesLongDouble(Module &M) {
  auto IsQuad = [](const Value *V) { return V->getType()->getScalarType()->isFP128Ty(); };
  return any_of(M, [&](Function &F) {
    return F.getReturnType()->isFP128Ty() || any_of(F.args(), [&](Argument &A) { return IsQuad(&A); }) ||
           any_of(instructions(F), [&](Instruction &I) { return IsQuad(&I) || any_of(I.operands(), IsQuad); });
  });
}

inline void addSupport(Job &J, Module &M, std::unique_ptr<Module> Support) {
  // A complex long double is passed in memory, so its type may show only in the function that is called.
  bool HasLongDouble = usesLongDouble(M) || any_of(M, [&](Function &F) {
    StringRef Name = F.getName();
    return F.isDeclaration() && (Name.ends_with("tc3") || (Name.starts_with("c") && Name.ends_with("l") &&
                                                            Support->getFunction((WrapperPrefix + Name).str())));
  });
  std::vector<std::string> Added;
  for (GlobalValue &Symbol : make_early_inc_range(M.global_values())) {
    std::string Wrapper = (WrapperPrefix + Symbol.getName()).str();
    if (GlobalValue *Found = Support->getNamedValue(Wrapper); Found && !Found->isDeclaration() && Symbol.isDeclaration()) {
      Symbol.setLinkage(GlobalValue::ExternalLinkage);
      redirect(Symbol, Wrapper);
    }
  }
  if (GlobalVariable *Flag = Support->getNamedGlobal("__sotrim_uses_long_double"))
    Flag->setInitializer(ConstantInt::get(Flag->getValueType(), HasLongDouble));
  for (GlobalValue &Symbol : Support->global_values())
    if (GlobalValue *Own = M.getNamedValue(Symbol.getName()); !Symbol.isDeclaration() && (!Own || Own->isDeclaration()))
      Added.push_back(Symbol.getName().str());
  if (Linker::linkModules(M, std::move(Support)))
    return;
  std::vector<GlobalValue *> Helpers;
  for (StringRef Name : Added) {
    GlobalValue *Symbol = M.getNamedValue(Name);
    if (!Symbol)
      continue;
    if (Symbol->getSection() == HelperSection && (Name == "__emutls_get_address" || HasLongDouble))
      Helpers.push_back(Symbol);
    else
      internalize(*Symbol);
  }
  // A wrapper may bring a thread-local variable of its own, so see what is live first.
  appendToCompilerUsed(M, Helpers);
  J.runPasses(M, "globaldce");
  bool HasThreadLocals = any_of(M.globals(), [](GlobalVariable &V) { return V.isThreadLocal(); });
  for (GlobalValue *Helper : Helpers)
    Helper->setVisibility(GlobalValue::HiddenVisibility);
  if (Function *Emulation = M.getFunction("__emutls_get_address"); Emulation && !HasThreadLocals) {
    removeFromUsedLists(M, [&](Constant *C) { return C == Emulation; });
    Emulation->removeDeadConstantUsers();
    internalize(*Emulation);
  }
}

// Code generation and the installer's own code reach these parts of C++'s runtime by name. See runtime/unwind/.
constexpr StringLiteral UnwindingEntries[] = {Personality, "__sotrim_cleanup_ended", "__sotrim_raise", "__sotrim_resume"};

// C that was compiled with -fexceptions has its cleanups run by C++'s personality routine. If there is none, nothing
// in the library throws.
inline void settlePersonalities(Job &J, Module &M) {
  Function *OfCxx = M.getFunction(Personality), *OfC = M.getFunction("__gcc_personality_v0");
  if (OfCxx && !OfCxx->isDeclaration()) {
    if (OfC)
      OfC->replaceAllUsesWith(OfCxx);
    return;
  }
  if (OfC)
    J.runPasses(M, "function(lower-invoke,unreachableblockelim)");
  for (Function &F : M)
    if (!F.isDeclaration() && !J.flag("cxx")) {
      F.setPersonalityFn(nullptr);
      F.setDoesNotThrow();
    }
}

// C is compiled as if nothing threw, and then the optimiser would drop the handlers of all its callers. But an exception
// from a callback passes through it, and so does the end of a cancelled thread.
inline void letUnwindingThrough(Module &M) {
  for (Function &F : M)
    if (!F.isDeclaration())
      F.removeFnAttr(Attribute::NoUnwind);
  for (CallBase *Call : callsOf(M))
    Call->removeFnAttr(Attribute::NoUnwind);
}

// Each source file decides alone how a struct is passed. They differ if they declare a function with different types.
inline void refuseDisagreements(Job &J, Module &M) {
  auto Passing = [](AttributeList Attributes, unsigned I) {
    uint32_t Bits = 0;
    Attributes.getParamAttr(I, ShapeAttribute).getValueAsString().getAsInteger(10, Bits);
    return std::pair(Attributes.hasParamAttr(I, Attribute::StructRet), Bits % (1 << Shape::AlignShift));
  };
  for (CallBase *Call : callsOf(M)) {
    auto *Callee = dyn_cast<Function>(Call->getCalledOperand());
    if (!Callee || Callee->isDeclaration())
      continue;
    for (unsigned I = 0; I < std::min<size_t>(Call->arg_size(), Callee->arg_size()); ++I)
      if (Passing(Call->getAttributes(), I) != Passing(Callee->getAttributes(), I))
        J.fail(Call->getFunction()->getName() + " calls " + Callee->getName() +
               " with a struct that is passed otherwise than its definition expects; declare it with the same types");
  }
}

// Drops all that the exports and the constructors do not lead to.
inline void keepLiveCode(Job &J, Module &M) {
  StringSet<> Exports;
  for (const json::Value &Name : *J.Request.getArray("exports"))
    Exports.insert(*Name.getAsString());
  for (GlobalValue &Symbol : M.global_values())
    if (!Exports.contains(Symbol.getName()))
      internalize(Symbol);
  // Nothing calls the other entries yet, so for now the personality routine holds them.
  if (Function *Routine = M.getFunction(Personality); Routine && !Routine->isDeclaration()) {
    SmallVector<Constant *> Entries;
    for (StringRef Name : UnwindingEntries)
      if (Function *Entry = M.getFunction(Name))
        Entries.push_back(Entry);
    Routine->setPrefixData(ConstantStruct::getAnon(Entries));
  }
  J.runPasses(M, "globaldce");
  for (StringRef Name : UnwindingEntries)
    if (Function *Entry = M.getFunction(Name); Entry && !Entry->isDeclaration()) {
      Entry->setPrefixData(nullptr);
      Entry->setLinkage(GlobalValue::ExternalLinkage);
      Entry->setVisibility(GlobalValue::HiddenVisibility);
    }
}

// The last input is the support library.
inline std::unique_ptr<Module> link(Job &J) {
  auto Parse = [&](size_t Input) {
    std::unique_ptr<Module> Unit = J.parse(Input);
    if (Unit && J.flag("cxx") && *(*J.Request.getArray("is_c"))[Input].getAsBoolean())
      letUnwindingThrough(*Unit);
    return Unit;
  };
  std::unique_ptr<Module> M = Parse(0);
  for (size_t I = 1; M && I + 1 < J.Inputs.size(); ++I)
    if (std::unique_ptr<Module> Next = Parse(I); !Next || Linker::linkModules(*M, std::move(Next)))
      return nullptr;
  std::unique_ptr<Module> Support = Parse(J.Inputs.size() - 1);
  if (!M || !Support)
    return nullptr;
  if (!J.flag("debug"))
    StripDebugInfo(*M);
  M->setSourceFileName("portable");

  settlePersonalities(J, *M);
  keepLiveCode(J, *M);
  refuseDisagreements(J, *M);
  json::Array Imports;
  for (GlobalValue &Symbol : M->global_values())
    if (Symbol.isDeclarationForLinker() && !Symbol.getName().starts_with("llvm."))
      Imports.push_back(printable(Symbol.getName()));
  J.Reply["imports"] = std::move(Imports);

  addSupport(J, *M, std::move(Support));
  // Only to make the file small. Whatever weighs costs, as inlining does, waits until the target is known.
  J.runPasses(*M, "globaldce,function(instcombine<no-verify-fixpoint>,simplifycfg),constmerge,globaldce");
  for (GlobalValue &Symbol : M->global_values())
    if (Symbol.hasLocalLinkage() && !J.flag("debug"))
      Symbol.setName("");
  for (StructType *T : M->getIdentifiedStructTypes())
    T->setName("");
  return M;
}
