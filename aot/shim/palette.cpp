#include "palette.h"

#include <llvm/CodeGen/MachineRegisterInfo.h>
#include <llvm/CodeGen/TargetInstrInfo.h>
#include <llvm/Target/TargetMachine.h>

using namespace llvm;

namespace {

SmallVector<StringRef, MostColours> names(const Triple &Target) {
  if (Target.isAArch64())
    return {"X8", "X9", "X10", "X11", "X12", "X13", "X14", "X15", "X0",  "X1",  "X2",  "X3",  "X4",
            "X5", "X6", "X7",  "X19", "X20", "X21", "X22", "X23", "X24", "X25", "X26", "X27", "X28"};
  if (Target.isX86_64())
    return {"RAX", "RCX", "RDX", "RBX", "RSI", "RDI", "RBP", "R8", "R9", "R10", "R11", "R14", "R15", "R12", "R13"};
  if (Target.isX86_32())
    return {"EAX", "ECX", "EDX", "EBX", "ESI", "EDI", "EBP"};
  return {"R0", "R1", "R2", "R3", "R4", "R5", "R6", "R7", "R8", "R9", "R10", "R11", "R12"};
}

// Many instructions have a 16-bit form for the first eight registers, some only if the result replaces an operand.
void sizeInThumb(const MachineInstr &Inst, StringRef Name, Sized &Shape) {
  int64_t Number = 0;
  bool IsOfFrame = false;
  for (const MachineOperand &Given : Inst.explicit_operands()) {
    IsOfFrame |= Given.isFI();
    if (Given.isImm()) {
      Number = Given.getImm();
      break;
    }
  }
  auto Below = [&](int64_t Limit) { return Number >= 0 && Number < Limit; };
  auto Is = [&](std::initializer_list<StringRef> Names) { return is_contained(Names, Name); };
  bool IsNarrow = Is({"t2ADDrr", "t2SUBrr", "t2LSLri", "t2LSRri", "t2ASRri", "t2MVNr", "t2TSTrr", "t2REV"}) ||
                  (Is({"t2LDRi12", "t2STRi12"}) && Below(IsOfFrame ? 1024 : 128)) ||
                  (Is({"t2LDRHi12", "t2STRHi12"}) && !IsOfFrame && Below(64)) ||
                  (Is({"t2LDRBi12", "t2STRBi12"}) && !IsOfFrame && Below(32)) ||
                  (Is({"t2MOVi", "t2CMPri"}) && Below(256)) ||
                  (Is({"t2ADDri", "t2SUBri"}) && Below(IsOfFrame ? 1024 : 8)) ||
                  (Is({"t2LDRs", "t2LDRBs", "t2LDRHs", "t2LDRSBs", "t2LDRSHs", "t2STRs", "t2STRBs", "t2STRHs",
                       "t2RSBri", "t2UXTB", "t2UXTH", "t2SXTB", "t2SXTH"}) &&
                   Below(1)) ||
                  Name.starts_with("t2LDRpci") || Name.starts_with("t2LDRLIT") || Name.starts_with("t2LEApcrel");
  bool IsNarrowInPlace = Is({"t2ANDrr", "t2ORRrr", "t2EORrr", "t2BICrr", "t2LSLrr", "t2LSRrr", "t2ASRrr", "t2ADCrr",
                             "t2SBCrr", "t2MUL"}) ||
                         (Is({"t2ADDri", "t2SUBri"}) && !IsNarrow && Below(256));
  if (IsNarrow || (IsNarrowInPlace && Shape.Operands.size() >= 2)) {
    // A comparison with zero and its branch become one `cbz`.
    Shape.IfWide = Name == "t2CMPri" && Number == 0 ? 3 : 2;
    Shape.IfApart = IsNarrow ? 0 : 2;
  }
}

} // namespace

Palette::Palette(const MachineFunction &MF) : Target(MF.getTarget().getTargetTriple()) {
  const TargetRegisterInfo *TRI = MF.getSubtarget().getRegisterInfo();
  SmallVector<StringRef, MostColours> Names = names(Target);
  ColourOf.assign(TRI->getNumRegs(), NoColour);
  for (StringRef Name : Names)
    for (unsigned Number = 1; Number < TRI->getNumRegs(); ++Number)
      if (TRI->getName(Number) == Name) {
        for (MCRegister Part : TRI->subregs_inclusive(Number))
          ColourOf[Part] = Colours.size();
        Colours.push_back(Number);
      }
  auto Named = [&](std::initializer_list<StringRef> Wanted) {
    ColourSet Set = 0;
    for (auto [Place, Name] : enumerate(Names))
      Set |= ColourSet(is_contained(Wanted, Name)) << Place;
    return Set;
  };
  Extended = Named({"R8", "R9", "R10", "R11", "R12", "R13", "R14", "R15"});
  WithoutByte = Named({"RSI", "RDI", "RBP"});
  NeedDisplacement = Named({"RBP", "R13", "EBP"});
  NeedIndex = Named({"R12"});
  Scratch = Named({"R11"});
}

Sized Palette::size(const MachineInstr &Inst, ArrayRef<int> WebOf) const {
  const MachineFunction *MF = Inst.getMF();
  const TargetRegisterInfo *TRI = MF->getSubtarget().getRegisterInfo();
  const MachineRegisterInfo *MRI = &MF->getRegInfo();
  Sized Shape;
  StringRef Name = MF->getSubtarget().getInstrInfo()->getName(Inst.getOpcode());
  bool HasWord64 = false;
  for (const MachineOperand &Given : Inst.explicit_operands()) {
    if (!Given.isReg() || !Given.getReg())
      continue;
    Register Named = Given.getReg();
    int WebNumber = Named.isVirtual() ? WebOf[Named.virtRegIndex()] : -1;
    Colour Fixed = Named.isPhysical() ? ColourOf[Named] : NoColour;
    if (WebNumber < 0 && Fixed == NoColour)
      continue;
    Operand &Added = Shape.Operands.emplace_back(Operand{WebNumber, Fixed, Extended, 0, 0});
    if (!Target.isX86())
      continue;
    unsigned Place = Given.getOperandNo();
    ArrayRef<MCOperandInfo> Kinds = Inst.getDesc().operands();
    auto IsAddress = [&](unsigned At) {
      return At < Kinds.size() && (Kinds[At].OperandType == MCOI::OPERAND_MEMORY || (Name.starts_with("LEA") && At));
    };
    if (!IsAddress(Place)) {
      unsigned Bits = Given.getSubReg()         ? TRI->getSubRegIdxSize(Given.getSubReg())
                      : Named.isVirtual()       ? TRI->getRegSizeInBits(*MRI->getRegClass(Named)).getFixedValue()
                      : Named == Colours[Fixed] ? 64
                                                : 32;
      HasWord64 |= Bits == 64;
      Added.Widens |= Bits == 8 ? WithoutByte : 0;
      // A write to part of the scratch register looks like a read, so the passes could not use it in any caller.
      Added.Spoils = Bits < 32 && Given.isDef() ? Scratch : 0;
    } else if ((!Place || !IsAddress(Place - 1)) && Place + 3 < Inst.getNumOperands()) {
      // A base, which the scale, the index and the displacement follow.
      const MachineOperand &Index = Inst.getOperand(Place + 2), &Displacement = Inst.getOperand(Place + 3);
      Added.Lengthens |= Index.isReg() && !Index.getReg() ? NeedIndex : 0;
      Added.Lengthens |= Displacement.isImm() && !Displacement.getImm() ? NeedDisplacement : 0;
    }
  }
  if (Target.isX86_64())
    HasWord64 = Inst.isCopy() ? HasWord64 : Name.contains("64") && !Name.starts_with("LEA64_32") && !Inst.isCall();
  if (Inst.isCopyLike()) {
    Shape.IsCopy = Shape.Operands.size() == 2;
    Shape.IfApart = !Shape.IsCopy ? 0 : Target.isAArch64() ? 4 : Target.isX86_64() && HasWord64 ? 3 : 2;
  }
  if (Target.isX86_64())
    Shape.IfWide = !HasWord64;
  else if (!Target.isAArch64() && !Target.isX86() && !Inst.isCopyLike())
    sizeInThumb(Inst, Name, Shape);
  return Shape;
}
