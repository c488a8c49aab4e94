// The types of one source file, read from its debug information.

#pragma once

#include "records.h"

// How the flaw starts that a type of C++ is. src/cc/boundary.rs looks for it.
constexpr StringLiteral CxxFlaw = "the C++ type ";

// What native code can get at from a symbol or a record.
struct Reach {
  std::set<std::string> Records;
  // Types that have no native counterpart.
  std::set<std::string> Flaws;

  json::Value toJSON() const { return json::Object{{"records", json::Array(Records)}, {"flaws", json::Array(Flaws)}}; }
};

struct ByValue {
  Shape Form;
  // Why native code might pass it in another way, if it might.
  std::string Flaw;
  // Only C++ has the type, so it never crosses the edge, and caller and callee need only agree with each other.
  bool IsCxx = false;
};

class Types {
  bool IsCxx;
  DebugInfoFinder Finder;
  // For each record without a tag, the typedefs that name it.
  DenseMap<const DIType *, SmallVector<const DIType *, 1>> Typedefs;
  std::vector<const DICompositeType *> Records;
  // By the names of LLVM's types.
  StringMap<std::vector<const DICompositeType *>> Named;
  // What libc/include/sotrim/tags.h has marked.
  SmallPtrSet<const DIType *, 32> Own, Roomy, AsArgument;

  struct Leaf {
    uint64_t Offset, Bits;
    bool IsFloat, IsBitField;
  };

  void noteTypedef(const DIDerivedType *T) {
    const DIType *Base = T->getBaseType();
    StringRef Name = T->getName();
    auto *Marked = Name.starts_with("__sotrim_own_")        ? &Own
                   : Name.starts_with("__sotrim_roomy_")    ? &Roomy
                   : Name.starts_with("__sotrim_argument_") ? &AsArgument
                                                            : nullptr;
    if (Marked) {
      Marked->insert(Base);
      if (const DICompositeType *Record = asRecord(bare(Base)))
        Marked->insert(Record);
      return;
    }
    // In C++ a typedef with a qualifier gives no name to LLVM's type.
    while (!IsCxx && Base && (Base->getTag() == dwarf::DW_TAG_const_type || Base->getTag() == dwarf::DW_TAG_volatile_type))
      Base = cast<DIDerivedType>(Base)->getBaseType();
    if (asRecord(Base) && Base->getName().empty())
      Typedefs[Base].push_back(T);
  }

  // The record itself if it has a tag, or else its typedefs.
  SmallVector<const DIType *, 1> namers(const DICompositeType *Record) const {
    return Record->getName().empty() ? Typedefs.lookup(Record) : SmallVector<const DIType *, 1>{Record};
  }

  std::string spelling(const DIType *Namer) const { return IsCxx ? qualifiedName(Namer) : Namer->getName().str(); }

  // Whether it is passed by value as C passes it. Every source file must come to the same answer, so that takes a name
  // by which each finds the record.
  bool passesAsInC(const DICompositeType *Record) const {
    auto IsFound = [](const DIType *Namer) { return hasGlobalName(Namer) && !isGeneric(Namer); };
    return !IsCxx || (any_of(namers(Record), IsFound) && isPlainThroughout(Record));
  }

  static void flatten(const DIType *T, uint64_t Offset, std::vector<Leaf> &Leaves, std::string &Flaw) {
    T = bare(T);
    uint64_t Bits = T->getSizeInBits();
    auto *Basic = dyn_cast<DIBasicType>(T);
    if (const DICompositeType *Record = asRecord(T)) {
      for (const DIDerivedType *Member : members(Record))
        if (Member->isBitField())
          Leaves.push_back({Offset + Member->getOffsetInBits(), Member->getSizeInBits(), false, true});
        else
          flatten(Member->getBaseType(), Offset + Member->getOffsetInBits(), Leaves, Flaw);
    } else if (T->getTag() == dwarf::DW_TAG_array_type) {
      const DIType *Element = bare(cast<DICompositeType>(T)->getBaseType());
      if (!Bits || T->isVector())
        Flaw = "a struct with a vector or an empty array, passed by value";
      for (uint64_t At = 0; At < Bits; At += Element->getSizeInBits())
        flatten(Element, Offset + At, Leaves, Flaw);
    } else if (Basic && Basic->getEncoding() == dwarf::DW_ATE_complex_float) {
      Leaves.insert(Leaves.end(), {{Offset, Bits / 2, true, false}, {Offset + Bits / 2, Bits / 2, true, false}});
    } else {
      Leaves.push_back({Offset, Bits, Basic && Basic->getEncoding() == dwarf::DW_ATE_float, false});
    }
  }

  // At least the alignment that members give the type. Packing does not show here.
  static uint64_t alignOf(const DIType *T) {
    uint64_t Stated = 1;
    for (; T != bare(T); T = cast<DIDerivedType>(T)->getBaseType())
      Stated = std::max<uint64_t>(Stated, T->getAlignInBytes());
    Stated = std::max<uint64_t>(Stated, T->getAlignInBytes());
    if (const DICompositeType *Record = asRecord(T))
      return std::max(Stated, alignOfMembers(Record));
    if (T->getTag() == dwarf::DW_TAG_array_type)
      return std::max(Stated, alignOf(cast<DICompositeType>(T)->getBaseType()));
    auto *Basic = dyn_cast<DIBasicType>(T);
    return std::max(Stated, T->getSizeInBits() / (Basic && Basic->getEncoding() == dwarf::DW_ATE_complex_float ? 16 : 8));
  }

  static uint64_t alignOfMembers(const DICompositeType *Record) {
    uint64_t Most = 1;
    for (const DIDerivedType *Member : members(Record))
      Most = std::max({Most, uint64_t(Member->getAlignInBytes()), alignOf(Member->getBaseType())});
    return Most;
  }

  static ByValue classify(const DICompositeType *Record, uint64_t Alignment) {
    ByValue Result;
    uint64_t Bits = Record->getSizeInBits();
    // ARM's conventions ignore an alignment that is stated for the struct as a whole.
    if (Record->getAlignInBits()) {
      Alignment = std::min(Alignment, alignOfMembers(Record));
      if (alignOfMembers(Record) >= 8)
        Result.Flaw = "an over-aligned struct with wide members, passed by value";
    }
    uint32_t &Form = Result.Form.Bits;
    Form = std::min<uint64_t>(Alignment, 16) << Shape::AlignShift;
    if (!Bits || isEmptyClass(Record))
      Result.Flaw = "an empty struct, passed by value";
    if (Bits > 4 * 64) {
      Form |= Shape::Memory;
      return Result;
    }
    std::vector<Leaf> Leaves;
    flatten(Record, 0, Leaves, Result.Flaw);
    std::set<uint64_t> Offsets;
    bool Uniform = !Leaves.empty();
    for (const Leaf &L : Leaves) {
      Uniform &= L.IsFloat && L.Bits == Leaves[0].Bits && (L.Bits == 32 || L.Bits == 64);
      Offsets.insert(L.Offset);
      if (Bits > 128 || (!L.IsBitField && L.Bits && L.Offset % L.Bits) || (L.IsFloat && L.Bits > 64))
        Form |= Shape::Memory;
      else if (L.Bits)
        for (uint64_t Eightbyte : {L.Offset / 64, (L.Offset + L.Bits - 1) / 64})
          Form |= 1 << ((L.IsFloat ? Shape::FloatShift : Shape::IntegerShift) + Eightbyte);
    }
    if (Uniform && Offsets.size() <= 4 && Offsets.size() * Leaves[0].Bits == Bits)
      Form |= Leaves[0].Bits / 8 << Shape::UniformShift;
    return Result;
  }

  // Integers carry any bytes, whatever the members are.
  static ByValue asIntegers(uint64_t Size, Align Alignment) {
    uint32_t Form = Size > 16 ? Shape::Memory : (Size > 8 ? 3 : 1) << Shape::IntegerShift;
    return {{Form | uint32_t(std::min<uint64_t>(Alignment.value(), 16)) << Shape::AlignShift}, "", /*IsCxx=*/true};
  }

  // Whether a value of the type holds a long double or another flaw itself, rather than through a pointer.
  void flawsWithin(const DIType *T, Reach &Out) const {
    const DIType *Bare = bare(T);
    if (isPointer(Bare))
      return;
    reach(T, Use::Member, Out);
    if (const DICompositeType *Record = asRecord(Bare))
      for (const DIDerivedType *Member : members(Record))
        flawsWithin(Member->getBaseType(), Out);
    else if (Bare->getTag() == dwarf::DW_TAG_array_type)
      flawsWithin(cast<DICompositeType>(Bare)->getBaseType(), Out);
  }

public:
  enum class Use { Value, Pointee, Member };

  Types(const Module &M, bool IsCxx) : IsCxx(IsCxx) {
    Finder.processModule(M);
    for (const Function &F : M)
      if (F.isDeclaration() && F.getSubprogram())
        Finder.processSubprogram(F.getSubprogram());
    for (const DIType *T : Finder.types()) {
      // The edge refuses a generic type without a look inside, and a source has thousands.
      if (const DICompositeType *Record = asRecord(T); Record && !Record->isForwardDecl() && !isGeneric(Record))
        Records.push_back(Record);
      if (T->getTag() == dwarf::DW_TAG_typedef)
        noteTypedef(cast<DIDerivedType>(T));
    }
    for (const DICompositeType *Record : Records) {
      for (const DIType *Namer : namers(Record))
        Named[spelling(Namer)].push_back(Record);
      if (namers(Record).empty() && !IsCxx)
        Named["anon"].push_back(Record);
    }
  }

  // The name under which all source files know a record.
  std::string key(const DICompositeType *Record) const {
    StringRef Kind = Record->getTag() == dwarf::DW_TAG_union_type ? "union " : "struct ";
    if (!Record->getName().empty())
      return printable(Kind + spelling(Record));
    if (auto Names = namers(Record); !Names.empty())
      return printable(spelling(Names[0]));
    return printable("the " + Kind + "at " + place(Record->getFilename(), Record->getLine()));
  }

  std::string cxxFlaw(const DICompositeType *Record) const {
    return printable(CxxFlaw + (Record->getName().empty() ? key(Record) : spelling(Record)));
  }

  bool isPortableArgument(const DIType *T) const {
    auto *Derived = dyn_cast_or_null<DIDerivedType>(T);
    if (!Derived || isPointer(T))
      return false;
    return AsArgument.contains(T) || isPortableArgument(Derived->getBaseType());
  }

  void reach(const DIType *T, Use How, Reach &Out) const {
    if (!T)
      return;
    const DICompositeType *Record = asRecord(T);
    // A roomy type has the native contents in more space, so a pointer to one is the same on both sides.
    if (Own.contains(T) || (How != Use::Pointee && Roomy.contains(T))) {
      Out.Flaws.insert(Record ? key(Record) : printable(T->getName()));
    } else if (Roomy.contains(T)) {
      return;
    } else if (Record && (isGeneric(Record) || (How == Use::Value && !Record->isForwardDecl() && !passesAsInC(Record)))) {
      Out.Flaws.insert(cxxFlaw(Record));
    } else if (T->getTag() == dwarf::DW_TAG_ptr_to_member_type) {
      Out.Flaws.insert((CxxFlaw + "of a pointer to a member").str());
    } else if (Record) {
      Out.Records.insert(key(Record));
      if (std::string Flaw = How == Use::Value ? classify(Record, 1).Flaw : ""; !Flaw.empty())
        Out.Flaws.insert(Flaw);
    } else if (auto *Derived = dyn_cast<DIDerivedType>(T)) {
      bool IsAggregate = asRecord(bare(T));
      if (IsAggregate && (T->getTag() == dwarf::DW_TAG_atomic_type || (How == Use::Value && T->getAlignInBits())))
        Out.Flaws.insert("an atomic or realigned struct");
      reach(Derived->getBaseType(), isPointer(T) ? Use::Pointee : How, Out);
    } else if (auto *Signature = dyn_cast<DISubroutineType>(T)) {
      // The result comes first.
      for (unsigned I = 0; I < Signature->getTypeArray().size(); ++I)
        if (const DIType *Part = Signature->getTypeArray()[I]; I == 0 || !isPortableArgument(Part))
          reach(Part, Use::Value, Out);
    } else if (T->isVector()) {
      Out.Flaws.insert("a vector type");
    } else if (T->getTag() == dwarf::DW_TAG_array_type) {
      auto *Array = cast<DICompositeType>(T);
      bool IsOneElement = T->getSizeInBits() == bare(Array->getBaseType())->getSizeInBits();
      reach(Array->getBaseType(), IsOneElement && How == Use::Pointee ? How : Use::Member, Out);
    } else if (auto *Basic = dyn_cast<DIBasicType>(T)) {
      bool IsComplex = Basic->getEncoding() == dwarf::DW_ATE_complex_float;
      uint64_t Bits = Basic->getSizeInBits() >> IsComplex;
      if (IsComplex || Basic->getEncoding() == dwarf::DW_ATE_float) {
        if (Bits == 128 && (IsComplex || How != Use::Value))
          Out.Flaws.insert("a long double in memory");
        else if (Bits < 32)
          Out.Flaws.insert(printable(T->getName()));
      } else if (T->getName().contains("_BitInt") || Basic->getEncoding() == dwarf::DW_ATE_lo_user) {
        Out.Flaws.insert(printable(T->getName()));
      }
    }
  }

  // LLVM's type has lost the members of unions and bit-fields, but is named after the record.
  std::vector<const DICompositeType *> recordsOf(Type *T, const DataLayout &Layout) const {
    std::vector<const DICompositeType *> Found;
    auto *Struct = dyn_cast<StructType>(T);
    if (!Struct || !Struct->hasName() || Struct->isOpaque())
      return Found;
    auto [Kind, Rest] = Struct->getName().split('.');
    auto Candidates = Named.find(Rest.split('.').first);
    if (Candidates == Named.end())
      return Found;
    for (const DICompositeType *Record : Candidates->second) {
      bool SameKind = (Kind == "union") == (Record->getTag() == dwarf::DW_TAG_union_type);
      if (SameKind && Record->getSizeInBits() == Layout.getTypeAllocSizeInBits(T))
        Found.push_back(Record);
    }
    return Found;
  }

  // Nothing if the type cannot be told from another. Adds the record to Passed.
  std::optional<ByValue> byValue(Type *T, Align Alignment, const DataLayout &Layout, Reach &Passed) const {
    auto *Struct = dyn_cast<StructType>(T);
    if (!Struct || Struct->isLiteral()) {
      uint32_t Part = Struct && Struct->getNumElements() ? Struct->getElementType(0)->getPrimitiveSizeInBits() / 8 : 0;
      if ((Part != 4 && Part != 8) || !Struct->getElementType(0)->isFloatingPointTy())
        return ByValue{{Shape::Memory | 8 << Shape::AlignShift}, "a wide or complex type"};
      uint32_t Eightbytes = Part == 4 ? 1 : 3;
      return ByValue{
          {Shape::Complex | Eightbytes << Shape::FloatShift | Part << Shape::UniformShift | Part << Shape::AlignShift}};
    }
    std::vector<const DICompositeType *> Candidates = recordsOf(T, Layout);
    size_t AsInC = count_if(Candidates, [&](auto *Record) { return passesAsInC(Record); });
    if (IsCxx && !AsInC)
      return asIntegers(Layout.getTypeAllocSize(T), Alignment);
    if (AsInC < Candidates.size())
      return std::nullopt;
    std::optional<ByValue> Result;
    for (const DICompositeType *Record : Candidates) {
      ByValue Next = classify(Record, Alignment.value());
      if (Result && Result->Form.Bits != Next.Form.Bits)
        return std::nullopt;
      Reach Within;
      flawsWithin(Record, Within);
      if (!Within.Flaws.empty())
        Next.Flaw = *Within.Flaws.begin();
      Passed.Records.insert(Within.Records.begin(), Within.Records.end());
      Result = Next;
    }
    return Result;
  }

  bool hasBitField(uint64_t Bits) const {
    return any_of(Finder.types(), [&](const DIType *T) { return T->isBitField() && T->getSizeInBits() == Bits; });
  }

  // The signatures that a call through a pointer may have.
  std::vector<const DISubroutineType *> pointerSignatures() const {
    std::vector<const DISubroutineType *> Found;
    for (const DIType *T : Finder.types())
      if (T->getTag() == dwarf::DW_TAG_pointer_type)
        if (auto *Signature = dyn_cast_or_null<DISubroutineType>(bare(cast<DIDerivedType>(T)->getBaseType())))
          Found.push_back(Signature);
    return Found;
  }

  bool hasWideAlignment() const {
    // Nearly every source has max_align_t, which its long double keeps from the edge anyway.
    auto IsWide = [](const DIType *T) {
      return T->getAlignInBytes() == 16 && !isGeneric(T) && !T->getFilename().ends_with("__stddef_max_align_t.h");
    };
    return any_of(Finder.types(), IsWide);
  }

  json::Array describeRecords(const Module &M) const {
    json::Array All;
    for (const DICompositeType *Record : Records) {
      if (Own.contains(Record) || Roomy.contains(Record))
        continue;
      Reach Out;
      json::Array Layout{Record->getSizeInBits()};
      if (isCxxOnly(Record)) {
        // Its layout is of no concern to native code.
        Out.Flaws.insert(cxxFlaw(Record));
        Layout.clear();
      } else {
        for (const DIDerivedType *Member : members(Record)) {
          reach(Member->getBaseType(), Use::Member, Out);
          Layout.push_back(Member->getOffsetInBits());
        }
      }
      auto Path = [](const DIFile *File) {
        StringRef Name = File->getFilename();
        return Name.starts_with("/") ? Name.str() : (File->getDirectory() + "/" + Name.substr(Name.starts_with("./") * 2)).str();
      };
      bool InSource = Record->getFile() && Path(Record->getFile()) == Path((*M.debug_compile_units_begin())->getFile());
      All.push_back(json::Object{{"name", key(Record)},
                                 {"in_source", InSource},
                                 {"layout", std::move(Layout)},
                                 {"reach", Out.toJSON()}});
    }
    return All;
  }
};
