//! Copies a unit's entries, with new addresses and locations.

use std::ops::Range;
use std::rc::Rc;

use gimli::{Attribute, AttributeValue as V, DwAt, UnitOffset, UnitType, constants as dw};
use rustc_hash::FxHashSet;
use sotrim_cfg::Origin;
use sotrim_emit::{CodeName, Span};

use super::buffer::{DieOffset, DwarfSection, Hole};
use super::expression::DwarfExpression;
use super::line_program::FileTable;
use super::location::{FunctionFacts, LocationForm, Variable};
use super::writer::{DieAttributes, DieWriter};
use super::{DwarfContext, entry_id};
use crate::input::{Die, DwarfBytes, InputDwarf, InputUnit, Result, SUPPLEMENT};
use crate::placed::joined;
use crate::source::LineTableId;
use crate::values::View;

/// These are written anew, or describe what is not carried over.
const DROPPED: &[DwAt] = &[
    dw::DW_AT_sibling,
    dw::DW_AT_low_pc,
    dw::DW_AT_high_pc,
    dw::DW_AT_ranges,
    dw::DW_AT_entry_pc,
    dw::DW_AT_start_scope,
    dw::DW_AT_GNU_entry_view,
    dw::DW_AT_GNU_pubnames,
    dw::DW_AT_GNU_pubtypes,
    dw::DW_AT_dwo_name,
    dw::DW_AT_GNU_dwo_name,
    dw::DW_AT_GNU_dwo_id,
];

/// What an entry takes over from those around it.
#[derive(Clone, Default)]
struct DieScope<'c, 'a> {
    ranges: Rc<[Range<u32>]>,
    /// How many functions it is in, counting itself.
    depth: usize,
    /// The size of their code in the output.
    bytes: u64,
    function: FunctionFacts,
    call: Option<CallSiteCode<'c>>,
    /// The instructions that a pass inlined in this very entry, or in one inside it.
    copies: Vec<usize>,
    /// Of a unit, the shared code that has its lines.
    shared: Vec<&'a CodeName>,
    /// Parameters here are a function's own.
    is_function: bool,
    /// Of a subprogram, the call sites anywhere inside it. They become its last children, since
    /// LLVM's verifier refuses one in an inlined call, and hangs on one in a block.
    calls: Option<Vec<UnitOffset>>,
}

#[derive(Clone, Copy)]
enum CallSiteCode<'c> {
    Lifted(&'c View),
    Opaque,
}

pub struct Copier<'w, 'c, 'a> {
    pub context: &'c DwarfContext<'c, 'a>,
    pub input: &'c InputDwarf<'a>,
    pub unit: InputUnit<'c, 'a>,
    pub writer: &'w mut DieWriter<'a>,
    pub table: Option<(LineTableId, &'w mut FileTable<'c, 'a>)>,
}

impl<'c, 'a> Copier<'_, 'c, 'a> {
    pub fn copy(mut self) -> Result<()> {
        let start = self.header();
        self.tree(None, start, &mut FxHashSet::default())?;
        self.writer.out().close(start);
        Ok(())
    }

    /// Copies the whole unit, or one call site of the function with this scope.
    fn tree(
        &mut self,
        call: Option<(UnitOffset, &DieScope<'c, 'a>)>,
        start: usize,
        copies: &mut FxHashSet<usize>,
    ) -> Result<()> {
        let (mut entries, mut entry) = (
            self.unit.dwarf.unit.entries_raw(call.map(|call| call.0))?,
            Die::null(),
        );
        let mut open = Vec::<DieScope>::new();
        while !entries.is_empty() {
            if !entries.read_entry(&mut entry)? {
                if let Some(scope) = open.pop() {
                    self.close(scope, start, copies)?;
                }
            } else {
                let scope = match (entry.tag, call) {
                    (dw::DW_TAG_call_site | dw::DW_TAG_GNU_call_site, None) => {
                        if let Some(calls) =
                            open.iter_mut().rev().find_map(|scope| scope.calls.as_mut())
                        {
                            calls.push(entry.offset);
                        }
                        None
                    }
                    _ => self.entry(&entry, open.last().or(call.map(|call| call.1)), start)?,
                };
                match scope {
                    Some(scope) if entry.has_children => open.push(scope),
                    Some(scope) if !scope.copies.is_empty() => self.close(scope, start, copies)?,
                    Some(_) => {}
                    None => {
                        let depth = entry.depth;
                        while !entries.is_empty() && entries.next_depth() > depth {
                            entries.read_entry(&mut entry)?;
                        }
                    }
                }
            }
            if call.is_some() && open.is_empty() {
                break;
            }
        }
        while let Some(scope) = open.pop() {
            self.close(scope, start, copies)?;
        }
        Ok(())
    }

    /// Ends an entry's children. `written` has the inlined copies that an entry inside it has
    /// taken.
    fn close(
        &mut self,
        mut scope: DieScope<'c, 'a>,
        start: usize,
        written: &mut FxHashSet<usize>,
    ) -> Result<()> {
        for call in scope.calls.take().into_iter().flatten() {
            self.tree(Some((call, &scope)), start, written)?;
        }
        let mut own = Vec::new();
        for copy in scope.copies {
            if written.insert(copy) {
                own.push(copy);
            }
        }
        self.context.copies.write(
            self.writer,
            self.table.as_mut().map(|table| &mut *table.1),
            &own,
        );
        for code in scope.shared {
            let mut attributes = DieAttributes::default();
            attributes.text(dw::DW_AT_name, &code.name);
            attributes.add(dw::DW_AT_artificial, dw::DW_FORM_flag_present);
            self.writer.code(&mut attributes, &[code.span]);
            self.writer.entry(dw::DW_TAG_subprogram, false, &attributes);
        }
        self.writer.out().byte(0);
        Ok(())
    }

    /// Returns where the unit starts.
    fn header(&mut self) -> usize {
        let header = &self.unit.dwarf.header;
        let section = if header.debug_types_offset().is_some() {
            DwarfSection::Types
        } else {
            DwarfSection::Info
        };
        let kind = match header.type_() {
            UnitType::Type { .. } => dw::DW_UT_type,
            UnitType::Partial => dw::DW_UT_partial,
            _ => dw::DW_UT_compile,
        };
        let start = self
            .writer
            .start_unit(section, header.version().max(4), kind);
        if let UnitType::Type {
            type_signature,
            type_offset,
        } = header.type_()
        {
            let out = self.writer.out();
            out.number(8, type_signature.0);
            out.hole(Hole::EntryInUnit(entry_id(self.unit, type_offset)));
        }
        start
    }

    /// `None` if the entry is left out, with its children.
    fn entry(
        &mut self,
        entry: &Die<'a>,
        outer: Option<&DieScope<'c, 'a>>,
        unit_start: usize,
    ) -> Result<Option<DieScope<'c, 'a>>> {
        let inherit = |outer: &DieScope<'c, 'a>| DieScope {
            ranges: outer.ranges.clone(),
            depth: match entry.tag {
                dw::DW_TAG_subprogram => 1,
                dw::DW_TAG_inlined_subroutine => outer.depth + 1,
                _ => outer.depth,
            },
            copies: Vec::new(),
            shared: Vec::new(),
            is_function: false,
            calls: (entry.tag == dw::DW_TAG_subprogram).then(Vec::new),
            ..*outer
        };
        let (mut scope, mut attributes) = (
            outer.map(inherit).unwrap_or_default(),
            DieAttributes::default(),
        );
        let word = self.writer.word;
        match entry.tag {
            _ if outer.is_none() => {
                let (ranges, shared) = (self.unit.ranges(entry)?, self.context.shared);
                if entry.has_children {
                    scope.shared = ranges.iter().flat_map(|it| shared.within(it)).collect();
                }
                let mut spans = self.context.code.spans(&ranges, 0);
                spans.extend(scope.shared.iter().map(|code| code.span));
                let spans = joined(spans);
                if !spans.is_empty() {
                    attributes
                        .add(dw::DW_AT_low_pc, dw::DW_FORM_addr)
                        .number(word, 0);
                    self.writer.ranges(&mut attributes, &spans);
                    self.writer.index(unit_start, &spans);
                }
            }
            dw::DW_TAG_call_site | dw::DW_TAG_GNU_call_site => {
                let name = if entry.tag == dw::DW_TAG_call_site {
                    dw::DW_AT_call_return_pc
                } else {
                    dw::DW_AT_low_pc
                };
                let Some((address, call)) = self.call(entry, name) else {
                    return Ok(None);
                };
                attributes.add(name, dw::DW_FORM_addr).number(word, address);
                scope.call = Some(call);
            }
            dw::DW_TAG_label => {
                let origin = self.origin(entry, dw::DW_AT_low_pc);
                let spans = origin
                    .map(|origin| {
                        self.context
                            .code
                            .spans(std::slice::from_ref(&(origin..origin + 1)), 1)
                    })
                    .unwrap_or_default();
                if let [span] = spans[..] {
                    attributes
                        .add(dw::DW_AT_low_pc, dw::DW_FORM_addr)
                        .number(word, span.address);
                }
            }
            _ if entry.has_attr(dw::DW_AT_low_pc) || entry.has_attr(dw::DW_AT_ranges) => {
                self.code(entry, &mut scope, &mut attributes)?;
            }
            _ => {}
        }
        let is_parameter = entry.tag == dw::DW_TAG_formal_parameter
            && outer.is_some_and(|outer| outer.is_function);
        for attribute in entry
            .attrs
            .iter()
            .filter(|attribute| !DROPPED.contains(&attribute.name()))
        {
            self.attribute(entry, attribute, &scope, is_parameter, &mut attributes)?;
        }
        let at = self.writer.out().len();
        self.writer.part.entries.insert(
            entry_id(self.unit, entry.offset),
            (at as u32, unit_start as u32),
        );
        let tag = if entry.tag == dw::DW_TAG_skeleton_unit {
            dw::DW_TAG_compile_unit
        } else {
            entry.tag
        };
        self.writer.entry(
            tag,
            entry.has_children || !scope.copies.is_empty(),
            &attributes,
        );
        Ok(Some(scope))
    }

    fn origin(&self, entry: &Die<'a>, name: DwAt) -> Option<u32> {
        self.unit.origin(
            self.unit
                .dwarf
                .attr_address(entry.attr_value(name)?)
                .ok()??,
        )
    }

    /// The new return address of a call. A debugger reads arguments from its entry, so a shared
    /// call has none.
    fn call(&self, entry: &Die<'a>, name: DwAt) -> Option<(u64, CallSiteCode<'c>)> {
        let is_tail =
            entry.has_attr(dw::DW_AT_call_tail_call) || entry.has_attr(dw::DW_AT_GNU_tail_call);
        if is_tail {
            return None;
        }
        let end = self.origin(entry, name)?;
        let last = end.checked_sub(1)?;
        match self.context.views.within(&(last..end)) {
            [] => Some((self.context.opaque_address(last)? + 1, CallSiteCode::Opaque)),
            [view] if view.also.is_empty() && self.context.original.is_call(view.site) => {
                Some((view.span.end(), CallSiteCode::Lifted(view)))
            }
            _ => None,
        }
    }

    fn code(
        &mut self,
        entry: &Die<'a>,
        scope: &mut DieScope<'c, 'a>,
        attributes: &mut DieAttributes<'a>,
    ) -> Result<()> {
        let context = self.context;
        scope.ranges = self.unit.ranges(entry)?.into();
        let mut spans = context.code.spans(&scope.ranges, scope.depth);
        scope.bytes = spans.iter().map(|span| span.size).sum();
        scope.copies = context.copies.within(&scope.ranges);
        if entry.tag != dw::DW_TAG_subprogram {
            // A block with no ranges at all would lend its variables to the one around it.
            self.writer.code(attributes, &spans);
        } else if let Some(first) = scope.ranges.first()
            && !spans.is_empty()
        {
            let base = entry
                .attr(dw::DW_AT_frame_base)
                .and_then(Attribute::exprloc_value);
            let base = base.and_then(|base| {
                DwarfExpression::parse(context, self.unit, None, base.0)?.as_frame_base()
            });
            (scope.function, scope.is_function) =
                (FunctionFacts::new(context, first.start, base), true);
            let block = context.original.block_at(Origin(first.start));
            let address =
                block.and_then(|block| Some(context.layout.blocks[block].as_ref()?.address));
            if let Some(address) = address.or_else(|| context.opaque_address(first.start)) {
                start_at(&mut spans, address);
            }
            self.writer.code(attributes, &spans);
        }
        Ok(())
    }

    fn attribute(
        &mut self,
        entry: &Die<'a>,
        attribute: &Attribute<DwarfBytes<'a>>,
        scope: &DieScope<'c, 'a>,
        is_parameter: bool,
        out: &mut DieAttributes<'a>,
    ) -> Result<()> {
        let name = attribute.name();
        match (attribute.value(), attribute.raw_value()) {
            (V::Exprloc(expression), _) => {
                self.expression(entry, name, expression.0, scope, is_parameter, out)
            }
            (list @ (V::LocationListsRef(_) | V::DebugLocListsIndex(_)), _) => {
                let Some(mut list) = self.unit.dwarf.attr_locations(list)? else {
                    return Ok(());
                };
                let mut variable = self.variable(entry);
                while let Some(item) = list.next()? {
                    let parse = || {
                        DwarfExpression::parse(
                            self.context,
                            self.unit,
                            scope.function.frame_base,
                            item.data.0,
                        )
                    };
                    if let Some((range, expression)) = self
                        .unit
                        .origins(item.range)
                        .and_then(|it| Some((it, parse()?)))
                    {
                        variable.places.push((range, variable.expressions.len()));
                        variable.expressions.push(expression);
                    }
                }
                self.list(
                    name,
                    &variable,
                    &variable.locate(self.context, scope.function),
                    out,
                );
            }
            (V::DebugLineRef(_), _) => {
                if let Some((table, _)) = self.table {
                    out.add(name, dw::DW_FORM_sec_offset)
                        .hole(Hole::Table(table));
                }
            }
            (
                _,
                text @ (V::String(_)
                | V::DebugStrRef(_)
                | V::DebugStrRefSup(_)
                | V::DebugLineStrRef(_)
                | V::DebugStrOffsetsIndex(_)),
            ) => {
                out.text(name, self.unit.dwarf.attr_string(text)?.slice());
            }
            (_, V::UnitRef(to)) => out
                .add(name, dw::DW_FORM_ref4)
                .hole(Hole::EntryInUnit(entry_id(self.unit, to))),
            (_, V::DebugInfoRef(to)) => refer(out, name, self.unit.base + to.0),
            (_, V::DebugInfoRefSup(to)) => refer(out, name, SUPPLEMENT + to.0),
            (_, V::DebugTypesRef(signature)) => {
                out.add(name, dw::DW_FORM_ref_sig8).number(8, signature.0)
            }
            (_, V::Data1(value)) => out.add(name, dw::DW_FORM_data1).byte(value),
            (_, V::Data2(value)) => out.add(name, dw::DW_FORM_data2).number(2, value.into()),
            (_, V::Data4(value)) => out.add(name, dw::DW_FORM_data4).number(4, value.into()),
            (_, V::Data8(value)) => out.add(name, dw::DW_FORM_data8).number(8, value),
            (_, V::Data16(value)) => out
                .add(name, dw::DW_FORM_data16)
                .bytes
                .extend(value.to_le_bytes()),
            (_, V::Udata(value)) => out.add(name, dw::DW_FORM_udata).unsigned(value),
            (_, V::Sdata(value)) if attribute.form() == dw::DW_FORM_implicit_const => {
                out.add(name, dw::DW_FORM_implicit_const).signed(value);
            }
            (_, V::Sdata(value)) => out.add(name, dw::DW_FORM_sdata).signed(value),
            (_, V::Flag(true)) => {
                out.add(name, dw::DW_FORM_flag_present);
            }
            (_, V::Flag(false)) => out.add(name, dw::DW_FORM_flag).byte(0),
            (_, V::Block(bytes)) => {
                let out = out.add(name, dw::DW_FORM_block);
                out.unsigned(bytes.len() as u64);
                out.bytes.extend(bytes.slice());
            }
            // Other addresses, and offsets into sections that are not carried over.
            _ => {}
        }
        Ok(())
    }

    fn variable(&self, entry: &Die<'a>) -> Variable<'c, 'a> {
        let size = self.input.size_of(self.unit, entry);
        Variable {
            places: Vec::new(),
            expressions: Vec::new(),
            size,
            is_spilled: false,
        }
    }

    /// Copies an attribute that is a single expression. Where that no longer holds throughout its
    /// scope, a variable gets a location list, and any other attribute is dropped.
    fn expression(
        &mut self,
        entry: &Die<'a>,
        name: DwAt,
        bytes: DwarfBytes<'a>,
        scope: &DieScope<'c, 'a>,
        is_parameter: bool,
        out: &mut DieAttributes<'a>,
    ) {
        let context = self.context;
        let Some(expression) =
            DwarfExpression::parse(context, self.unit, scope.function.frame_base, bytes)
        else {
            return;
        };
        // In a call's entry, a location only says which argument is meant.
        let is_name =
            name == dw::DW_AT_frame_base || (scope.call.is_some() && name == dw::DW_AT_location);
        if is_name
            || !expression.needs.depends_on_place()
            || matches!(scope.call, Some(CallSiteCode::Opaque))
        {
            if let Some(written) = expression.write(0) {
                out.expression(name, &written);
            }
            return;
        }
        let mut variable = Variable {
            expressions: vec![expression],
            is_spilled: is_parameter,
            ..self.variable(entry)
        };
        let form = if let Some(CallSiteCode::Lifted(view)) = scope.call {
            variable.form(context, scope.function, 0, view)
        } else {
            variable.places = scope
                .ranges
                .iter()
                .map(|range| (range.clone(), 0))
                .collect();
            let found = variable.locate(context, scope.function);
            let held: u64 = found
                .iter()
                .filter(|(_, form)| *form == LocationForm::Same(0, 0))
                .map(|(span, _)| span.size)
                .sum();
            if held != scope.bytes && name == dw::DW_AT_location {
                self.list(name, &variable, &found, out);
            }
            (held == scope.bytes && held > 0).then_some(LocationForm::Same(0, 0))
        };
        if let Some(written) = form.and_then(|form| variable.write(context, form)) {
            out.expression(name, &written);
        }
    }

    fn list(
        &mut self,
        name: DwAt,
        variable: &Variable<'c, 'a>,
        found: &[(Span, LocationForm)],
        out: &mut DieAttributes<'a>,
    ) {
        let write = |&(span, form)| Some((span, variable.write(self.context, form)?));
        let places: Vec<_> = found.iter().filter_map(write).collect();
        if !places.is_empty() {
            self.writer.locations(out, name, &places);
        }
    }
}

/// To an entry of any unit.
fn refer(out: &mut DieAttributes<'_>, name: DwAt, offset: usize) {
    let entry = DieOffset {
        is_in_types: false,
        offset,
    };
    out.add(name, dw::DW_FORM_ref_addr).hole(Hole::Entry(entry));
}

/// Makes the first span start at `entry`.
fn start_at(spans: &mut Vec<Span>, entry: u64) {
    let Some(index) = spans
        .iter()
        .position(|span| (span.address..span.end()).contains(&entry))
    else {
        return;
    };
    let span = spans.remove(index);
    spans.insert(
        0,
        Span {
            address: entry,
            size: span.end() - entry,
        },
    );
    if span.address < entry {
        spans.push(Span {
            address: span.address,
            size: entry - span.address,
        });
    }
}
