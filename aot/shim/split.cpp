// Splits a module into parts that, linked together, mean what it did.

#include "shim.h"

#include <llvm/ADT/StringSet.h>
#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/InstrTypes.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/SplitModule.h>
#include <llvm/Transforms/Utils/ValueMapper.h>

using namespace llvm;

extern "C" void sotrim_runtime_calls(Text TargetTriple, void *Sink, OnText OnName);

namespace {

// Assembly may name any symbol.
bool hasAssembly(const Module &M) {
  for (const Function &F : M)
    for (const Instruction &I : instructions(F))
      if (auto *Call = dyn_cast<CallBase>(&I))
        if (auto *Asm = dyn_cast<InlineAsm>(Call->getCalledOperand()); Asm && !Asm->getAsmString().empty())
          return true;
  return !M.getModuleInlineAsm().empty();
}

// The order within a named section may matter.
bool hasNamedSections(const Module &M) {
  for (const GlobalObject &Object : M.global_objects())
    if (Object.hasSection() && !Object.getName().starts_with("llvm.") && !Object.getSection().starts_with(".text."))
      return true;
  return any_of(M.globals(), [](const GlobalVariable &Variable) { return Variable.hasImplicitSection(); });
}

// Code generation heeds these only where one module defines both ends.
bool hasTies(const Module &M) {
  if (!M.ifunc_empty() || M.getNamedGlobal("llvm.used"))
    return true;
  for (const char *Name : {"llvm.global_ctors", "llvm.global_dtors"})
    if (const GlobalVariable *List = M.getNamedGlobal(Name); List && List->hasInitializer())
      for (const Use &Entry : List->getInitializer()->operands())
        if (!cast<Constant>(Entry)->getAggregateElement(2u)->isNullValue())
          return true;
  return any_of(M.global_objects(),
                [](const GlobalObject &Object) { return Object.hasMetadata(LLVMContext::MD_associated); });
}

// Code generation calls functions such as memcpy by name, and a local one answers only within its own object.
bool hasLocalRuntimeCall(const Module &M) {
  StringSet<> Names;
  auto Insert = [](void *Sink, Text Name) { static_cast<StringSet<> *>(Sink)->insert(Name.ref()); };
  sotrim_runtime_calls(StringRef(M.getTargetTriple().str()), &Names, Insert);
  return any_of(M.global_values(),
                [&](const GlobalValue &Value) { return Value.hasInternalLinkage() && Names.contains(Value.getName()); });
}

// Whether the assembler would read more into the name of a global symbol than into that of a local one.
bool hasSpecialName(const GlobalValue &Value) {
  StringRef Name = GlobalValue::dropLLVMManglingEscape(Value.getName());
  return Name.empty() || Name.starts_with(".L") || Name.contains('@');
}

// An alias that another part defines is declared with nothing but its name and type.
void describeAliases(const Module &Whole, Module &Part) {
  for (const GlobalAlias &Alias : Whole.aliases()) {
    GlobalValue *Declared = Part.getNamedValue(Alias.getName());
    Declared->setVisibility(Alias.getVisibility());
    Declared->setDSOLocal(Alias.isDSOLocal());
    Declared->setUnnamedAddr(Alias.getUnnamedAddr());
  }
}

// With -fno-semantic-interposition, code reaches an export through a label that is local to the object, while most
// data names the export itself. A hidden alias does for the other parts what that label does.
struct BoundExport {
  std::string Name, Alias;
};

bool usesLocalLabels(const GlobalVariable &Variable) {
  const Triple &Target = Variable.getParent()->getTargetTriple();
  bool ListsCalls = Variable.getName() == "llvm.global_ctors" || Variable.getName() == "llvm.global_dtors";
  return Target.isAArch64() || (ListsCalls && (Target.isARM() || Target.isThumb()));
}

void bindExports(ArrayRef<BoundExport> Exports, Module &Part) {
  ValueToValueMapTy ForData;
  for (const BoundExport &Export : Exports) {
    GlobalValue *Value = Part.getNamedValue(Export.Name);
    if (!Value->isDeclaration()) {
      GlobalAlias *Alias = GlobalAlias::create(GlobalValue::ExternalLinkage, Export.Alias, Value);
      Alias->setVisibility(GlobalValue::HiddenVisibility);
      Alias->setUnnamedAddr(Value->getUnnamedAddr());
      continue;
    }
    // The declaration keeps its attributes, which calls depend on.
    Value->setName(Export.Alias);
    GlobalValue *Exported;
    if (auto *Type = dyn_cast<FunctionType>(Value->getValueType()))
      Exported = Function::Create(Type, GlobalValue::ExternalLinkage, Export.Name, Part);
    else
      Exported = new GlobalVariable(Part, Value->getValueType(), /*isConstant=*/false, GlobalValue::ExternalLinkage,
                                    /*Initializer=*/nullptr, Export.Name);
    Exported->setDSOLocal(true);
    Exported->setUnnamedAddr(Value->getUnnamedAddr());
    Value->setVisibility(GlobalValue::HiddenVisibility);
    ForData[Value] = Exported;
  }
  for (GlobalVariable &Variable : Part.globals())
    if (Variable.hasInitializer() && !usesLocalLabels(Variable))
      Variable.setInitializer(MapValue(Variable.getInitializer(), ForData));
}

} // namespace

// Writes the module as Count modules, unless it must stay whole. Local symbols become hidden ones, with a mark at the
// end of their names.
extern "C" bool sotrim_split(LLVMModuleRef Handle, unsigned Count, Text LocalMark, Text PrivateMark, void *Sink,
                             OnText OnPart) {
  Module &M = *unwrap(Handle);
  if (hasAssembly(M) || hasNamedSections(M) || hasTies(M) || hasLocalRuntimeCall(M))
    return false;
  size_t Number = 0;
  auto PrivateName = [&] { return (Twine(Number++) + PrivateMark.ref()).str(); };
  std::vector<BoundExport> Exports;
  for (GlobalValue &Value : M.global_values())
    if (Value.hasPrivateLinkage() || !Value.hasName() || (Value.hasLocalLinkage() && hasSpecialName(Value)))
      Value.setName(PrivateName());
    else if (Value.hasLocalLinkage())
      Value.setName(Value.getName().str() + LocalMark.ref());
    else if (Value.isDSOLocal() && Value.canBenefitFromLocalAlias() && !Value.isThreadLocal() && !Value.use_empty())
      Exports.push_back({Value.getName().str(), PrivateName()});
  auto Write = [&](std::unique_ptr<Module> Part) {
    describeAliases(M, *Part);
    bindExports(Exports, *Part);
    std::string Bytes;
    raw_string_ostream Stream(Bytes);
    WriteBitcodeToFile(*Part, Stream);
    OnPart(Sink, StringRef(Bytes));
  };
  SplitModule(M, Count, Write, /*PreserveLocals=*/false, /*RoundRobin=*/true);
  return true;
}
