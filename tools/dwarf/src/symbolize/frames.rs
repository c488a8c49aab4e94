//! What the symbolizer says of one address, for a reader and for a program.

use serde::Serialize;

/// Code that many functions share is not listed in full.
pub const MOST_CHOICES: usize = 8;

#[derive(Serialize)]
pub struct Stack {
    pub format_version: u32,
    /// Of the file that `shrink` was given, if addresses in that are reported.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub original_build_id: Option<String>,
    /// Innermost first.
    pub frames: Vec<Frame>,
}

#[derive(Default, Serialize)]
pub struct Frame {
    /// `None` for a frame in another module.
    pub address: Option<u64>,
    /// Its callee is outlined code, whose frame already shows this place in the source.
    pub calls_outlined: bool,
    /// What it may stand for. Each lists a function and then those that it was inlined in.
    pub candidates: Vec<Vec<Place>>,
    pub more_candidates: usize,
}

#[derive(Serialize)]
pub struct Place {
    pub function: String,
    pub file: Option<String>,
    /// Zero if it is not known, as for the column.
    pub line: u32,
    pub column: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub original_address: Option<u64>,
}

impl Stack {
    /// The lines that follow the frame at `depth` in a report.
    pub fn lines(&self, depth: usize) -> Vec<String> {
        let frame = &self.frames[depth];
        if frame.calls_outlined {
            return vec!["(calls the outlined code above)".into()];
        }
        let mut lines = Vec::new();
        for (choice, places) in frame.candidates.iter().enumerate() {
            for (depth, place) in places.iter().enumerate() {
                let lead = match (choice, depth) {
                    (0, 0) => "",
                    (_, 0) => "or ",
                    _ => "  inlined in ",
                };
                lines.push(format!("{lead}{}", self.describe(place)));
            }
        }
        if frame.more_candidates > 0 {
            lines.push(format!("or one of {} more", frame.more_candidates));
        }
        if lines.is_empty() {
            lines.push("??".into());
        }
        lines
    }

    fn describe(&self, place: &Place) -> String {
        let mut text = place.function.clone();
        if let Some(file) = &place.file {
            text += &format!(" at {file}");
            for number in [place.line, place.column].iter().take_while(|&&it| it > 0) {
                text += &format!(":{number}");
            }
        }
        if let Some(address) = place.original_address {
            text += &format!(" at {address:#x} of the original");
            if let Some(id) = &self.original_build_id {
                text += &format!(", build {id}");
            }
        }
        text.replace(char::is_control, "\u{fffd}")
    }
}
