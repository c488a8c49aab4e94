//! The lines that describe a [`Rigid`] image. `rigid image` comes first.
//!
//! ```text
//! rigid image step=4096 dynamic=15872 dynamic-size=448
//! rigid section .data address=16384
//! rigid load kind=1 flags=6 address=15872 file-size=520 memory-size=528 align=4096
//! rigid relocation address=16320 type=6 symbol=@environ
//! rigid slot address=16320 to=@environ
//! rigid tag 25 address=15856
//! ```

use super::line::TextLine;
use super::parse::{LabelSort, Parsed, Parser};
use super::print::{Printer, label_of};
use super::words::{number, unhex};
use crate::{KeptRelocation, Rigid, RigidCode, Segment, Span, TagValue, Target};

impl Printer<'_> {
    pub(super) fn rigid(&mut self, rigid: &Rigid) {
        self.line("rigid image");
        if let RigidCode::Rebuilt { step } = rigid.code {
            self.value("step", step);
        }
        self.number("base", rigid.base, 0);
        for (key, span) in [("dynamic", rigid.dynamic), ("free-slots", rigid.free_slots)] {
            self.number(key, span.address, 0);
            self.number(&format!("{key}-size"), span.size, 0);
        }
        if let Some(got) = rigid.got {
            self.value("got", got);
        }
        self.bytes("properties", &rigid.property_note);
        self.flag("apk", rigid.may_be_in_apk);
        for &(section, address) in &rigid.sections {
            self.line(format_args!(
                "rigid section {} address={address}",
                label_of(&self.labels.sections, section)
            ));
        }
        for (keyword, segments) in [("load", &rigid.loads), ("segment", &rigid.segments)] {
            for segment in segments {
                self.segment(keyword, segment);
            }
        }
        for (keyword, table) in [
            ("relocation", &rigid.relocations),
            ("call-relocation", &rigid.call_relocations),
        ] {
            for relocation in table {
                self.relocation(keyword, relocation);
            }
        }
        for &(to, address) in &rigid.slots {
            // A slot for code that was lifted or removed is never used, and its target has no
            // label.
            let is_stale =
                matches!(to.target, Target::Data(id) if !self.labels.data.contains_key(&id));
            if !is_stale {
                self.line(format_args!("rigid slot address={address}"));
                self.direct("to", Some(to));
            }
        }
        for &(symbol, address) in &rigid.canonical_entries {
            self.line(format_args!("rigid canonical address={address}"));
            self.value("symbol", label_of(&self.labels.symbols, symbol));
        }
        for &(tag, value) in &rigid.tags {
            self.line(format_args!("rigid tag {tag}"));
            match value {
                TagValue::Number(number) => self.value("number", number),
                TagValue::Address(address) => self.value("address", address),
            }
        }
    }

    fn segment(&mut self, keyword: &str, segment: &Segment) {
        self.line(format_args!(
            "rigid {keyword} kind={} flags={}",
            segment.kind, segment.flags
        ));
        self.number("offset", segment.offset, 0);
        self.number("address", segment.address, 0);
        self.number("file-size", segment.file_size, 0);
        self.number("memory-size", segment.memory_size, 0);
        self.number("align", segment.align, 0);
    }

    fn relocation(&mut self, keyword: &str, relocation: &KeptRelocation) {
        self.line(format_args!(
            "rigid {keyword} address={} type={}",
            relocation.address, relocation.number
        ));
        if let Some(symbol) = relocation.symbol {
            self.value("symbol", label_of(&self.labels.symbols, symbol));
        }
        self.number("addend", relocation.addend, 0);
    }
}

impl Parser<'_> {
    pub(super) fn rigid(&mut self, line: &mut TextLine) -> Parsed<()> {
        let part = line.next("a part of the image")?;
        if part == "image" {
            self.program.rigid = Some(Box::new(image(line)?));
            return Ok(());
        }
        let mut rigid = self
            .program
            .rigid
            .take()
            .ok_or("`rigid image` must come first")?;
        match part {
            "section" => {
                let section = self.find(LabelSort::Section, line.next("a label")?)?;
                rigid.sections.push((section, line.number("address", 0)?));
            }
            "load" => rigid.loads.push(segment(line)?),
            "segment" => rigid.segments.push(segment(line)?),
            "relocation" => rigid.relocations.push(self.relocation(line)?),
            "call-relocation" => rigid.call_relocations.push(self.relocation(line)?),
            "slot" => rigid.slots.push((
                self.direct(line.required("to")?)?,
                line.number("address", 0)?,
            )),
            "canonical" => rigid.canonical_entries.push((
                self.find(LabelSort::Symbol, line.required("symbol")?)?,
                line.number("address", 0)?,
            )),
            "tag" => {
                let tag = number(line.next("a tag")?)?;
                let value = match line.read("address", number)? {
                    Some(address) => TagValue::Address(address),
                    None => TagValue::Number(line.number("number", 0)?),
                };
                rigid.tags.push((tag, value));
            }
            _ => return Err(format!("unknown part `{part}`")),
        }
        self.program.rigid = Some(rigid);
        Ok(())
    }

    fn relocation(&self, line: &mut TextLine) -> Parsed<KeptRelocation> {
        Ok(KeptRelocation {
            address: line.number("address", 0)?,
            number: line.number("type", 0)?,
            symbol: line.read("symbol", |label| self.find(LabelSort::Symbol, label))?,
            addend: line.number("addend", 0)?,
        })
    }
}

fn image(line: &mut TextLine) -> Parsed<Rigid> {
    Ok(Rigid {
        code: line
            .read("step", number)?
            .map_or(RigidCode::Kept, |step| RigidCode::Rebuilt { step }),
        base: line.number("base", 0)?,
        dynamic: span(line, "dynamic")?,
        free_slots: span(line, "free-slots")?,
        got: line.read("got", number)?,
        property_note: line.read("properties", unhex)?.unwrap_or_default(),
        may_be_in_apk: line.flag("apk"),
        ..Rigid::default()
    })
}

fn span(line: &mut TextLine, key: &str) -> Parsed<Span> {
    Ok(Span {
        address: line.number(key, 0)?,
        size: line.number(&format!("{key}-size"), 0)?,
    })
}

fn segment(line: &mut TextLine) -> Parsed<Segment> {
    Ok(Segment {
        kind: line.number("kind", 0)?,
        flags: line.number("flags", 0)?,
        offset: line.number("offset", 0)?,
        address: line.number("address", 0)?,
        file_size: line.number("file-size", 0)?,
        memory_size: line.number("memory-size", 0)?,
        align: line.number("align", 0)?,
    })
}
