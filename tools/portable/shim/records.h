// What the debug information says of one struct, union or class, and whether C could have declared it.

#pragma once

#include "common.h"

inline bool isPointer(const DIType *T) {
  return is_contained({dwarf::DW_TAG_pointer_type, dwarf::DW_TAG_reference_type, dwarf::DW_TAG_rvalue_reference_type,
                       dwarf::DW_TAG_ptr_to_member_type},
                      T->getTag());
}

// Without typedefs and qualifiers.
inline const DIType *bare(const DIType *T) {
  while (T && isa<DIDerivedType>(T) && !isPointer(T))
    T = cast<DIDerivedType>(T)->getBaseType();
  return T;
}

inline const DICompositeType *asRecord(const DIScope *T) {
  bool IsRecord = T && is_contained({dwarf::DW_TAG_structure_type, dwarf::DW_TAG_union_type, dwarf::DW_TAG_class_type}, T->getTag());
  return IsRecord ? cast<DICompositeType>(T) : nullptr;
}

// The data members and the base classes.
inline std::vector<const DIDerivedType *> members(const DICompositeType *Record) {
  std::vector<const DIDerivedType *> Members;
  for (const DINode *Node : Record->getElements())
    if (Node->getTag() == dwarf::DW_TAG_member || Node->getTag() == dwarf::DW_TAG_inheritance)
      if (auto *Member = cast<DIDerivedType>(Node); !Member->isStaticMember())
        Members.push_back(Member);
  return Members;
}

// The record that a member of this type holds in itself, if any.
inline const DICompositeType *recordWithin(const DIType *T) {
  for (T = bare(T); T && T->getTag() == dwarf::DW_TAG_array_type;)
    T = bare(cast<DICompositeType>(T)->getBaseType());
  return asRecord(T);
}

// With the namespaces and classes around it, as clang spells it in the name of LLVM's type.
inline std::string qualifiedName(const DIScope *T) {
  const DIScope *Outer = T->getScope();
  bool HasQualifier = Outer && (isa<DINamespace>(Outer) || asRecord(Outer));
  StringRef Name = isa<DINamespace>(T) && T->getName().empty() ? "(anonymous namespace)" : T->getName();
  return (HasQualifier ? qualifiedName(Outer) + "::" : "") + Name.str();
}

// An instance of a template, a part of the standard library, or something declared inside either.
inline bool isGeneric(const DIScope *T) {
  for (; T; T = T->getScope())
    if ((asRecord(T) && T->getName().contains('<')) || (isa<DINamespace>(T) && !T->getScope() && T->getName() == "std"))
      return true;
  return false;
}

// Whether the name is in the debug information of every source file that has the type, and means no other type there.
inline bool hasGlobalName(const DIScope *T) {
  // A typedef in a class is described only where it is used.
  if (T->getTag() == dwarf::DW_TAG_typedef && asRecord(T->getScope()))
    return false;
  for (; T && !isa<DIFile, DICompileUnit>(T); T = T->getScope())
    if (isa<DILocalScope>(T) || (T->getName().empty() && !isa<DINamespace>(T)))
      return false;
  return true;
}

inline bool isEmptyClass(const DICompositeType *Record) {
  return all_of(members(Record), [](const DIDerivedType *Member) {
    const DICompositeType *Base = asRecord(bare(Member->getBaseType()));
    return Member->getTag() == dwarf::DW_TAG_inheritance && !Member->isVirtual() && Base && isEmptyClass(Base);
  });
}

// Whether it has something that a C struct cannot have, not counting what its members have. Methods and constructors
// change neither the layout nor the way that it is passed, and JNI's types have empty bases.
inline bool isCxxOnly(const DICompositeType *Record) {
  auto IsBeyondC = [&](const DIDerivedType *Member) {
    const DIType *T = bare(Member->getBaseType());
    if (Member->getTag() == dwarf::DW_TAG_inheritance)
      return !isEmptyClass(Record);
    return T && isPointer(T) && T->getTag() != dwarf::DW_TAG_pointer_type;
  };
  return isGeneric(Record) || Record->isTypePassByReference() || Record->getVTableHolder() || any_of(members(Record), IsBeyondC);
}

// Whether neither it nor a record inside it is for C++ alone.
inline bool isPlainThroughout(const DICompositeType *Record) {
  return !Record->isForwardDecl() && !isCxxOnly(Record) && all_of(members(Record), [](const DIDerivedType *Member) {
    const DICompositeType *Inner = recordWithin(Member->getBaseType());
    return !Inner || isPlainThroughout(Inner);
  });
}
