//! The model's unwind records for recovered code.

use sotrim_cfg::{Contents, Data, DataFixup, Placement, RawCie, RawFrame, Ref, Target};
use sotrim_elf::eh_frame::PointerTarget;
use sotrim_isa::{Base, DwarfReg, Field, Fixup, Via, arm};

use super::plt::{PltTarget, PltTargets};
use super::text::RegionFrame;
use crate::recover::error::Attempt;
use crate::recover::model::{self, Model, word};
use crate::recover::read::frames::LinkedFrames;
use crate::recover::read::lsda::LinkedLsda;

/// For each region. The `offset` of a frame is still its address.
pub fn add(
    model: &mut Model,
    plt: &PltTargets,
    linked: &LinkedFrames,
    regions: &[Vec<RegionFrame>],
) -> Attempt<Vec<Vec<RawFrame>>> {
    let mut cies = Vec::new();
    for cie in &linked.cies {
        cies.push(RawCie {
            personality: personality(model, cie.personality)?,
            ..cie.raw.clone()
        });
    }
    let no_cie = RawCie {
        code_alignment: 0,
        data_alignment: 0,
        return_column: DwarfReg(0),
        traits: Vec::new(),
        personality: None,
        instructions: Vec::new(),
    };
    let mut raw = |frame: &RegionFrame| {
        Ok(RawFrame {
            offset: frame.code.start as u32,
            size: (frame.code.end - frame.code.start) as u32,
            cie: frame.cie.map_or(&no_cie, |index| &cies[index]).clone(),
            instructions: frame.instructions.to_vec(),
            lsda: frame
                .lsda
                .as_ref()
                .map(|lsda| add_table(model, plt, lsda))
                .transpose()?,
        })
    };
    regions
        .iter()
        .map(|frames| frames.iter().map(&mut raw).collect())
        .collect()
}

/// What a pointer in the unwind tables leads to. One that goes through a word of the image does so
/// by the GOT.
fn pointer(model: &mut Model, pointer: PointerTarget) -> Attempt<Option<Ref>> {
    Ok(match pointer {
        PointerTarget::Null => None,
        PointerTarget::Direct(address) => Some(model.places.reference(address)),
        PointerTarget::Indirect(slot) => Some(Ref {
            via: Via::Got,
            ..model.slot(slot)?
        }),
    })
}

fn personality(model: &mut Model, routine: PointerTarget) -> Attempt<Option<Ref>> {
    // The new tables name the library's own routine directly, wherever lifting takes it.
    if let PointerTarget::Indirect(slot) = routine {
        let held = model.held_by(slot)?;
        if !matches!(held.target, Target::Symbol(_)) {
            return Ok(Some(held));
        }
    }
    Ok(pointer(model, routine)?.map(|to| Ref {
        via: Via::Direct,
        ..to
    }))
}

/// An exception table is an object of its own, which goes once its function is lifted.
fn add_table(model: &mut Model, plt: &PltTargets, lsda: &LinkedLsda) -> Attempt<Ref> {
    let mut fixups = Vec::new();
    if let Some(routine) = lsda.routine {
        let to = match plt.entry(routine) {
            Some((slot, callee)) => {
                if matches!(callee, PltTarget::Symbol(_)) && !plt.free_slots.contains(&slot) {
                    model.slot(slot)?;
                }
                callee.reference(&model.places)
            }
            None => PltTarget::Own(routine).reference(&model.places),
        };
        let fixup = Fixup {
            field: Field::Arm(arm::Field::Prel31),
            base: Base::Place,
        };
        fixups.push(DataFixup {
            offset: 0,
            fixup,
            to,
        });
    }
    for &(address, named) in &lsda.types {
        let (offset, fixup) = (
            (address - lsda.bytes.start) as u32,
            word(lsda.type_size, Base::Place),
        );
        fixups.extend(pointer(model, named)?.map(|to| DataFixup { offset, fixup, to }));
    }
    let contents = Contents::Bytes(
        model
            .library
            .bytes_at(lsda.bytes.clone())
            .unwrap_or_default()
            .to_vec(),
    );
    let (name, align) = if model.library.arch.has_exception_index() {
        (".ARM.extab", 4)
    } else {
        (".gcc_except_table", 1)
    };
    let table = Data {
        fixups,
        retained: false,
        ..model::data(name.as_bytes(), Placement::ReadOnly, contents, align)
    };
    Ok(Ref::direct(Target::Data(model.add(table))))
}
