//! Encodes entries, with their abbreviations and their lists of ranges and locations.

use gimli::{DwAt, DwForm, DwTag, DwUt, constants as dw};
use rustc_hash::FxHashMap;
use sotrim_emit::Span;

use super::buffer::{Buffer, DwarfSection, Hole, SectionParts};

/// The attributes of one entry.
#[derive(Default)]
pub struct DieAttributes<'a> {
    /// Their names and forms, as an abbreviation lists them.
    layout: Buffer<'a>,
    values: Buffer<'a>,
}

impl<'a> DieAttributes<'a> {
    /// Returns where to write the value.
    pub fn add(&mut self, name: DwAt, form: DwForm) -> &mut Buffer<'a> {
        self.layout.unsigned(name.0.into());
        self.layout.unsigned(form.0.into());
        if form == dw::DW_FORM_implicit_const {
            &mut self.layout
        } else {
            &mut self.values
        }
    }

    pub fn text(&mut self, name: DwAt, text: &'a [u8]) {
        self.add(name, dw::DW_FORM_strp).hole(Hole::String(text));
    }

    pub fn expression(&mut self, name: DwAt, expression: &Buffer<'a>) {
        self.add(name, dw::DW_FORM_exprloc).block(expression);
    }
}

pub struct DieWriter<'a> {
    pub part: SectionParts<'a>,
    pub word: u8,
    /// Of the unit that is being written.
    version: u16,
    section: DwarfSection,
    abbreviations: FxHashMap<Vec<u8>, u64>,
}

impl<'a> DieWriter<'a> {
    pub fn new(word: u8) -> DieWriter<'a> {
        DieWriter {
            part: SectionParts::default(),
            word,
            version: 5,
            section: DwarfSection::Info,
            abbreviations: FxHashMap::default(),
        }
    }

    pub fn out(&mut self) -> &mut Buffer<'a> {
        &mut self.part[self.section]
    }

    /// Writes the part of a unit's header that all kinds have. Returns where the unit starts, for
    /// [`Buffer::close`].
    pub fn start_unit(&mut self, section: DwarfSection, version: u16, kind: DwUt) -> usize {
        (self.section, self.version) = (section, version);
        let out = &mut self.part[section];
        let start = out.open();
        out.number(2, version.into());
        if version >= 5 {
            out.bytes.extend([kind.0, self.word]);
        }
        out.hole(Hole::Offset(DwarfSection::Abbreviations, 0));
        if version < 5 {
            out.byte(self.word);
        }
        start
    }

    pub fn entry(&mut self, tag: DwTag, has_children: bool, attributes: &DieAttributes<'a>) {
        let mut abbreviation = Buffer::default();
        abbreviation.unsigned(tag.0.into());
        abbreviation.byte(has_children.into());
        abbreviation.append(&attributes.layout);
        let fresh = self.abbreviations.len() as u64 + 1;
        let code = *self
            .abbreviations
            .entry(abbreviation.bytes)
            .or_insert_with_key(|bytes| {
                let table = &mut self.part[DwarfSection::Abbreviations];
                table.unsigned(fresh);
                table.bytes.extend(bytes.iter().chain(&[0, 0]));
                fresh
            });
        self.out().unsigned(code);
        self.out().append(&attributes.values);
    }

    /// Debuggers take the first span for a function's entry.
    pub fn code(&mut self, attributes: &mut DieAttributes<'a>, spans: &[Span]) {
        let [span] = spans else {
            return self.ranges(attributes, spans);
        };
        attributes
            .add(dw::DW_AT_low_pc, dw::DW_FORM_addr)
            .number(self.word, span.address);
        attributes
            .add(dw::DW_AT_high_pc, dw::DW_FORM_data4)
            .number(4, span.size);
    }

    pub fn ranges(&mut self, attributes: &mut DieAttributes<'a>, spans: &[Span]) {
        let section = if self.version >= 5 {
            DwarfSection::RangeLists
        } else {
            DwarfSection::Ranges
        };
        self.list(
            attributes,
            dw::DW_AT_ranges,
            section,
            spans.iter().map(|&span| (span, None)),
        );
    }

    pub fn locations(
        &mut self,
        attributes: &mut DieAttributes<'a>,
        name: DwAt,
        places: &[(Span, Buffer<'a>)],
    ) {
        let section = if self.version >= 5 {
            DwarfSection::LocationLists
        } else {
            DwarfSection::Locations
        };
        let fitting = places
            .iter()
            .filter(|(_, expression)| expression.len() <= u16::MAX.into());
        self.list(
            attributes,
            name,
            section,
            fitting.map(|(span, expression)| (*span, Some(expression))),
        );
    }

    /// Each unit's base address is zero.
    fn list<'b>(
        &mut self,
        attributes: &mut DieAttributes<'a>,
        name: DwAt,
        section: DwarfSection,
        items: impl Iterator<Item = (Span, Option<&'b Buffer<'a>>)>,
    ) where
        'a: 'b,
    {
        let (out, word, is_new) = (&mut self.part[section], self.word, self.version >= 5);
        if is_new && out.len() == 0 {
            out.open();
            out.number(2, 5);
            out.bytes.extend([word, 0, 0, 0, 0, 0]);
        }
        attributes
            .add(name, dw::DW_FORM_sec_offset)
            .hole(Hole::Offset(section, out.len()));
        for (span, expression) in items {
            if is_new {
                out.byte(if expression.is_some() {
                    dw::DW_LLE_offset_pair.0
                } else {
                    dw::DW_RLE_offset_pair.0
                });
                out.unsigned(span.address);
                out.unsigned(span.end());
                if let Some(expression) = expression {
                    out.block(expression);
                }
            } else {
                out.number(word, span.address);
                out.number(word, span.end());
                if let Some(expression) = expression {
                    out.number(2, expression.len() as u64);
                    out.append(expression);
                }
            }
        }
        out.bytes.extend(std::iter::repeat_n(
            0,
            if is_new { 1 } else { 2 * usize::from(word) },
        ));
    }

    /// The index from addresses to the unit at `start`.
    pub fn index(&mut self, start: usize, spans: &[Span]) {
        let (out, word) = (&mut self.part[DwarfSection::Addresses], self.word);
        let length = out.open();
        out.number(2, 2);
        out.hole(Hole::Offset(DwarfSection::Info, start));
        out.bytes.extend([word, 0, 0, 0, 0, 0]);
        for span in spans.iter().chain([&Span::default()]) {
            out.number(word, span.address);
            out.number(word, span.size);
        }
        out.close(length);
    }

    pub fn finish(mut self) -> SectionParts<'a> {
        self.part[DwarfSection::Abbreviations].byte(0);
        for section in [DwarfSection::LocationLists, DwarfSection::RangeLists] {
            if self.part[section].len() > 0 {
                self.part[section].close(0);
            }
        }
        self.part
    }
}
