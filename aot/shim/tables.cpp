// Stores a constant table by columns, each as narrow as its values allow.
//
//   struct { const char *name; int bits; long unused; } table[]   =>   int32_t names[]; uint8_t bits[]
//
// It is sound because the table's address goes nowhere but into plain loads, each of which gets the value that it got
// before. A pointer becomes its distance from the column, which the linker knows, so the loader has none to relocate.

#include <llvm/ADT/MapVector.h>
#include <llvm/Analysis/ConstantFolding.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Operator.h>
#include <llvm/Transforms/Utils/Local.h>

#include <numeric>

using namespace llvm;

namespace {

// In bytes of code: to address one more column, and to turn a distance into a pointer.
constexpr uint64_t ColumnPrice = 8, PointerPrice = 6;
// These keep the time linear in the size of the module.
constexpr unsigned DeepestAddress = 8, MostColumns = 32;

// A distance from the start of the table: a constant, and variables with their factors.
struct Distance {
  APInt Constant;
  SmallMapVector<Value *, APInt, 4> Variables;
};

struct Access {
  LoadInst *Load;
  Distance At;
};

// Finds the loads through an address, or returns false if it has any other use.
bool findLoads(Value &Address, const Distance &At, const DataLayout &Layout, unsigned Depth,
               std::vector<Access> &Found) {
  for (User *U : Address.users()) {
    if (auto *Load = dyn_cast<LoadInst>(U); Load && Load->isSimple() && Load->getFunction()->hasOptSize()) {
      Found.push_back({Load, At});
      continue;
    }
    auto *Step = dyn_cast<GEPOperator>(U);
    Distance Further = At;
    // An index that wraps round with the old factor might not with the new.
    if (!Step || !Step->getType()->isPointerTy() || !Depth ||
        !(Step->hasNoUnsignedSignedWrap() || Step->hasAllConstantIndices()) ||
        !Step->collectOffset(Layout, At.Constant.getBitWidth(), Further.Variables, Further.Constant) ||
        !findLoads(*Step, Further, Layout, Depth - 1, Found))
      return false;
  }
  return true;
}

// What the loads of one type see at one place in each row.
struct Column {
  std::vector<const Access *> Accesses;
  std::vector<Constant *> Values;
  Type *Stored;
  bool IsSigned = false, IsRelative = false;
};

// A constant of this module, which lies within the file's 2 GiB, and not one that the assembler could take for a slot
// of the GOT.
bool hasKnownDistance(const Constant *Pointer) {
  auto *Target = dyn_cast<GlobalVariable>(Pointer);
  return Target && Target->isConstant() && Target->hasLocalLinkage() && !Target->isThreadLocal() &&
         !Target->isTagged() && Target->getAddressSpace() == 0 && !Target->getValueType()->isPointerTy();
}

void chooseType(Column &Given, const Module &M) {
  Type *Loaded = Given.Stored = Given.Values.front()->getType();
  bool IsNear = M.getCodeModel().value_or(CodeModel::Small) <= CodeModel::Small;
  if (M.getDataLayout().getPointerSize() == 8 && IsNear && all_of(Given.Values, hasKnownDistance)) {
    Given.Stored = Type::getInt32Ty(M.getContext());
    Given.IsRelative = true;
  }
  if (!Loaded->isIntegerTy() || !all_of(Given.Values, IsaPred<ConstantInt>))
    return;
  for (unsigned Bits = 8; Bits < Loaded->getIntegerBitWidth() && Bits <= 32; Bits *= 2)
    for (bool IsSigned : {false, true})
      if (all_of(Given.Values, [&](const Constant *Each) {
            const APInt &Number = cast<ConstantInt>(Each)->getValue();
            return IsSigned ? Number.isSignedIntN(Bits) : Number.isIntN(Bits);
          })) {
        Given.Stored = Type::getIntNTy(M.getContext(), Bits);
        Given.IsSigned = IsSigned;
        return;
      }
}

using Replacements = std::vector<std::pair<LoadInst *, Value *>>;

void rewrite(GlobalVariable &Table, const Column &Given, uint64_t Start, uint64_t Stride, Replacements &Loads) {
  const DataLayout &Layout = Table.getDataLayout();
  auto *List = ArrayType::get(Given.Stored, Given.Values.size());
  auto *New = new GlobalVariable(*Table.getParent(), List, /*isConstant=*/true, Table.getLinkage(), nullptr,
                                 Table.getName() + ".column", &Table);
  New->setAlignment(Layout.getABITypeAlign(Given.Stored));
  New->setUnnamedAddr(Given.IsRelative ? GlobalValue::UnnamedAddr::None : GlobalValue::UnnamedAddr::Global);
  Type *Word = Layout.getIndexType(Table.getType());
  std::vector<Constant *> Entries;
  for (Constant *Each : Given.Values) {
    if (Given.IsRelative)
      Each = ConstantExpr::getSub(ConstantExpr::getPtrToInt(Each, Word), ConstantExpr::getPtrToInt(New, Word));
    Entries.push_back(Each->getType() == Given.Stored ? Each : ConstantExpr::getTrunc(Each, Given.Stored));
  }
  New->setInitializer(ConstantArray::get(List, Entries));

  for (const auto &[Load, At] : make_pointee_range(Given.Accesses)) {
    IRBuilder<> Builder(Load);
    Value *Row = nullptr;
    auto Add = [&](Value *Term) { Row = Row ? Builder.CreateAdd(Row, Term) : Term; };
    for (const auto &[Variable, Factor] : At.Variables) {
      Value *Index = Builder.CreateSExtOrTrunc(Variable, Word);
      Add(Factor == Stride ? Index : Builder.CreateMul(Index, ConstantInt::get(Word, Factor.sdiv(Stride))));
    }
    Value *First = Builder.CreateGEP(Given.Stored, New, ConstantInt::get(Word, (At.Constant - Start).sdiv(Stride)));
    Value *Entry = Builder.CreateLoad(Given.Stored, Row ? Builder.CreateGEP(Given.Stored, First, Row) : First);
    if (Given.IsRelative) {
      // Frozen, it cannot be taken for a pointer into the column.
      Value *Address = Builder.CreateAdd(Builder.CreatePtrToInt(New, Word), Builder.CreateSExt(Entry, Word));
      Entry = Builder.CreateIntToPtr(Builder.CreateFreeze(Address), Load->getType());
    } else if (Given.Stored != Load->getType()) {
      Entry = Builder.CreateIntCast(Entry, Load->getType(), Given.IsSigned);
    }
    Loads.push_back({Load, Entry});
  }
}

void repack(GlobalVariable &Table, bool Always) {
  const DataLayout &Layout = Table.getDataLayout();
  Table.removeDeadConstantUsers();
  std::vector<Access> Accesses;
  Distance Zero{APInt(Layout.getIndexTypeSizeInBits(Table.getType()), 0), {}};
  if (!findLoads(Table, Zero, Layout, DeepestAddress, Accesses))
    return;
  uint64_t Size = Layout.getTypeAllocSize(Table.getValueType()), Stride = 0;
  for (const Access &Each : Accesses)
    for (const APInt &Factor : make_second_range(Each.At.Variables))
      Stride = std::gcd(Stride, Factor.abs().getZExtValue());
  if (Stride < 2 || Stride > Size)
    return;

  MapVector<std::pair<uint64_t, Type *>, Column> Columns;
  for (const Access &Each : Accesses)
    Columns[{(Each.At.Constant.srem(Stride) + Stride) % Stride, Each.Load->getType()}].Accesses.push_back(&Each);
  if (Columns.size() > MostColumns)
    return;
  uint64_t Price = 0;
  for (auto &[Key, Each] : Columns) {
    auto [Start, Loaded] = Key;
    if (!Loaded->isIntOrPtrTy() && !Loaded->isFloatTy() && !Loaded->isDoubleTy())
      return;
    for (uint64_t At = Start; At + Layout.getTypeStoreSize(Loaded) <= Size; At += Stride)
      Each.Values.push_back(ConstantFoldLoadFromConst(Table.getInitializer(), Loaded, Zero.Constant + At, Layout));
    if (Each.Values.empty() || is_contained(Each.Values, nullptr))
      return;
    chooseType(Each, *Table.getParent());
    Price += Each.Values.size() * Layout.getTypeAllocSize(Each.Stored);
    Price += Each.Accesses.size() * ((Columns.size() > 1 ? ColumnPrice : 0) + (Each.IsRelative ? PointerPrice : 0) + 1);
  }
  if (Price >= Size && !Always)
    return;
  Replacements Loads;
  for (auto &[Key, Each] : Columns)
    rewrite(Table, Each, Key.first, Stride, Loads);
  // One load may give the index of another, so none goes before all have their replacements.
  SmallVector<WeakTrackingVH> Unused;
  for (auto [Old, New] : Loads)
    Old->replaceAllUsesWith(New);
  for (LoadInst *Old : make_first_range(Loads))
    Unused.emplace_back(Old);
  RecursivelyDeleteTriviallyDeadInstructionsPermissive(Unused);
  Table.removeDeadConstantUsers();
  if (Table.use_empty())
    Table.eraseFromParent();
}

} // namespace

// With Always, it does so whether or not that pays.
extern "C" void sotrim_repack_tables(LLVMModuleRef Handle, bool Always) {
  SmallVector<GlobalVariable *> Tables;
  for (GlobalVariable &Each : unwrap(Handle)->globals())
    if (Each.isConstant() && Each.hasLocalLinkage() && Each.hasDefinitiveInitializer() && !Each.hasSection() &&
        !Each.hasImplicitSection() && !Each.hasComdat() && !Each.isThreadLocal() && Each.getAddressSpace() == 0 &&
        !Each.hasSanitizerMetadata() && !Each.hasMetadata(LLVMContext::MD_type))
      Tables.push_back(&Each);
  for (GlobalVariable *Table : Tables)
    repack(*Table, Always);
}
