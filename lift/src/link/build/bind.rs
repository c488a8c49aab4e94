//! Turns a relocation into a symbolic reference, or says why the output cannot have it.

use object::elf::RelocationType;
use sotrim_cfg::{DataFixup, Marker, Ref, Scope, SymbolKind, Target, Visibility};
use sotrim_isa::{Base, Field, RelocKind, Via};

use super::data::Converter;
use super::location::{InputLocation, Located, SectionKey};
use crate::link::error::printable;
use crate::link::read::relocations::InputRelocation;
use crate::link::resolve::globals::{Definition, GlobalId, Referenced, VersionSuffix};
use crate::link::{Error, RelocationFault};

pub(super) enum Refusal {
    Undefined(GlobalId),
    Relocation(RelocationFault),
}

impl From<RelocationFault> for Refusal {
    fn from(fault: RelocationFault) -> Refusal {
        Refusal::Relocation(fault)
    }
}

impl Converter<'_> {
    pub fn fixup(
        &self,
        id: SectionKey,
        relocation: &InputRelocation,
    ) -> Result<DataFixup, Refusal> {
        let machine = self.arch.relocations();
        let kind = machine
            .kind(relocation.number)
            .ok_or_else(|| self.unknown(relocation.number))?;
        let part = self.inputs.part(id);
        let end = relocation
            .offset
            .checked_add(machine.field_size(kind.fixup.field).max(1) as u64);
        if end.is_none_or(|end| end > part.section.bytes.len() as u64) {
            return Err(RelocationFault::OutsideSection.into());
        }
        if machine.wants_absolute(kind, &part.section.bytes[..relocation.offset as usize]) {
            return Err(RelocationFault::NotPic.into());
        }
        let located = self
            .inputs
            .locate(id.unit, relocation.symbol, relocation.addend);
        let mut to = self.reference(id.unit, relocation.symbol, located, kind.via)?;
        // Only a function's symbol says which instruction set it is in. For a label, the branch
        // does.
        if matches!(to.target, Target::Data(_)) && located.kind != SymbolKind::Function {
            let bytes = &part.section.bytes[relocation.offset as usize..];
            to.offset |= machine
                .branch_set(kind.fixup.field, bytes)
                .map_or(0, |set| set.address_tag().into());
        }
        self.check_position_independent(kind, to, located, part.is_writable())?;
        Ok(DataFixup {
            offset: relocation.offset as u32,
            fixup: kind.fixup,
            to,
        })
    }

    fn unknown(&self, number: u32) -> RelocationFault {
        let is_absolute = self
            .arch
            .object_format()
            .absolute
            .iter()
            .any(|entry| entry.0.0 == number);
        if is_absolute {
            RelocationFault::NotPic
        } else {
            RelocationFault::Unsupported
        }
    }

    pub fn reference(
        &self,
        unit: usize,
        symbol: u32,
        located: Located<'_>,
        via: Via,
    ) -> Result<Ref, Refusal> {
        let is_tls_access = !matches!(via, Via::Direct | Via::Call | Via::Got);
        let is_typed = located.kind != SymbolKind::Untyped
            || !matches!(located.place, InputLocation::Elsewhere);
        let base = match via {
            Via::TlsLocalExec if self.inputs.options.executable.is_none() => {
                return Err(RelocationFault::LocalExec.into());
            }
            Via::TlsLocalDynamic => Ref::direct(Target::Marker(Marker::TlsStart)),
            _ if is_typed && is_tls_access != (located.kind == SymbolKind::Tls) => {
                return Err(RelocationFault::TlsMismatch.into());
            }
            // An offset in this module's block can only mean this module's definition.
            Via::TlsDtpOffset | Via::TlsLocalExec => {
                self.target(unit, symbol, located)?;
                self.numbering
                    .direct(located.place)
                    .ok_or(RelocationFault::NotPic)?
            }
            _ => self.target(unit, symbol, located)?,
        };
        // Whether the addend moves the address of the slot or stub, rather than that of its target.
        let adds_outside = match via {
            Via::Direct | Via::TlsDtpOffset | Via::TlsLocalExec => false,
            Via::Call => matches!(base.target, Target::Symbol(_)),
            Via::TlsLocalDynamic => true,
            _ => !self.arch.object_format().addend_in_slot,
        };
        Ok(if adds_outside {
            Ref {
                via,
                addend: located
                    .addend
                    .try_into()
                    .map_err(|_| RelocationFault::Unsupported)?,
                ..base
            }
        } else {
            Ref {
                via,
                offset: base.offset.wrapping_add(located.addend),
                ..base
            }
        })
    }

    /// The symbol itself if only the loader can bind it, and otherwise what it stands for.
    fn target(&self, unit: usize, symbol: u32, located: Located<'_>) -> Result<Ref, Refusal> {
        let by_loader = match located.global {
            None => self.symbols.local_ifuncs.get(&(unit, symbol)).copied(),
            Some(id) => {
                let global = &self.inputs.globals[id];
                let is_external = global.visibility == Visibility::Default;
                let options = self.inputs.options;
                let is_allowed =
                    !options.no_undefined || options.warn_undefined || global.may_be_undefined;
                let may_stay_undefined =
                    is_external && global.suffix == VersionSuffix::None && is_allowed;
                if global.is_unsatisfied() && global.used != Referenced::Weak && !may_stay_undefined
                {
                    return Err(Refusal::Undefined(id));
                }
                if global.is_unsatisfied() && !is_external {
                    return Ok(Ref::direct(Target::Absolute));
                }
                let is_dynamic = matches!(
                    self.inputs.export_statuses[id.index()].scope,
                    Scope::Preemptible | Scope::Imported
                );
                if is_dynamic || global.kind == SymbolKind::Ifunc {
                    self.symbols.globals[id.index()]
                } else {
                    None
                }
            }
        };
        match (by_loader, located.place) {
            (Some(symbol), _) => Ok(Ref::direct(Target::Symbol(symbol))),
            (None, InputLocation::Outside) => Err(RelocationFault::OutsideTarget.into()),
            (None, place) => Ok(self
                .numbering
                .direct(place)
                .ok_or(RelocationFault::Discarded)?),
        }
    }

    fn check_position_independent(
        &self,
        kind: &RelocKind,
        to: Ref,
        located: Located<'_>,
        is_writable: bool,
    ) -> Result<(), RelocationFault> {
        if kind.via != Via::Direct || kind.fixup.field == Field::None {
            return Ok(());
        }
        let is_absolute = kind.fixup.base == Base::Zero;
        let is_pointer =
            is_absolute && kind.fixup.field == Field::Word(self.arch.convention().pointer_size);
        let scope = located.global.map_or(Scope::Local, |id| {
            self.inputs.export_statuses[id.index()].scope
        });
        let is_fine = match to.target {
            // Code tests an undefined weak symbol before it uses its address.
            Target::Absolute => is_absolute || matches!(located.place, InputLocation::Elsewhere),
            _ if is_pointer && !is_writable => return Err(RelocationFault::ReadOnly),
            _ if is_pointer => true,
            _ if matches!(scope, Scope::Preemptible | Scope::Imported)
                && !located.global.is_some_and(|id| self.can_copy(id)) =>
            {
                false
            }
            _ => {
                !is_absolute
                    || self
                        .arch
                        .object_format()
                        .page_offsets
                        .contains(&RelocationType(kind.number))
            }
        };
        if is_fine {
            Ok(())
        } else {
            Err(RelocationFault::NotPic)
        }
    }

    /// Whether the symbol is a library's variable that this program may hold in its stead.
    fn can_copy(&self, id: GlobalId) -> bool {
        let Definition::Shared { file, symbol } = self.inputs.globals[id].definition else {
            return false;
        };
        let executable = self.inputs.options.executable.as_ref();
        executable.is_some_and(|it| !it.refuses_copies)
            && (self.files[file].shared()).is_some_and(|it| it.symbols[symbol].variable.is_some())
    }

    /// The error for a relocation of the unit `unit`, met at `offset` in the section `at`.
    pub fn explain(
        &self,
        at: SectionKey,
        offset: u64,
        unit: usize,
        relocation: &InputRelocation,
        refusal: Refusal,
    ) -> Error {
        let raw_names = self.inputs.options.raw_names;
        let mut site = self.inputs.units[at.unit].site(at.section, offset, raw_names);
        match refusal {
            Refusal::Undefined(id) => {
                let global = &self.inputs.globals[id];
                if let Some(file) = global.bitcode_user
                    && self.inputs.units[at.unit].is_compiled
                {
                    site.file.clone_from(&self.files[file].name);
                }
                let qualifier = match global.visibility {
                    Visibility::Default => "",
                    Visibility::Protected => "protected ",
                    Visibility::Hidden => "hidden ",
                };
                Error::Undefined {
                    site,
                    qualifier,
                    symbol: global.display(raw_names),
                }
            }
            Refusal::Relocation(fault) => {
                let object = self.inputs.units[unit].object;
                let symbol = &object.symbols[relocation.symbol as usize];
                let symbol = match symbol.section() {
                    Some(section) if symbol.is_section => {
                        format!(
                            "section {}",
                            printable(object.sections[section as usize].name)
                        )
                    }
                    _ => format!(
                        "symbol {}",
                        crate::link::error::display_name(symbol.name, raw_names)
                    ),
                };
                Error::Relocation {
                    site,
                    relocation: self.relocation_name(relocation.number),
                    symbol,
                    fault,
                }
            }
        }
    }

    fn relocation_name(&self, number: u32) -> String {
        let supported = self.arch.relocations().kind(number).map(|kind| kind.name);
        let absolute = || {
            self.arch
                .object_format()
                .absolute
                .iter()
                .find(|entry| entry.0.0 == number)
                .map(|entry| entry.1)
        };
        supported
            .or_else(absolute)
            .map_or_else(|| format!("type {number}"), str::to_owned)
    }
}
