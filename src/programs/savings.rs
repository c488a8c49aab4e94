//! Sizes before and after, on disk and compressed. A download may gain far less than a disk.

use sotrim_archive::deflated_size;

#[derive(Clone, Copy, Default)]
pub struct Sizes {
    pub input_bytes: u64,
    pub output_bytes: u64,
    pub input_compressed_bytes: u64,
    pub output_compressed_bytes: u64,
}

fn ratio(before: u64, after: u64) -> f64 {
    after as f64 / before.max(1) as f64
}

impl Sizes {
    pub const HEADINGS: &str =
        "   bytes in   bytes out  ratio  compressed  compressed  ratio  file\n";

    pub fn of(input: &[u8], output: &[u8]) -> Sizes {
        let deflated = |bytes| deflated_size(bytes).expect("memory can be read");
        let compressed = rayon::join(|| deflated(input), || deflated(output));
        Sizes {
            input_compressed_bytes: compressed.0,
            output_compressed_bytes: compressed.1,
            ..Sizes::as_they_are(input, output)
        }
    }

    /// For files that are compressed already.
    pub fn as_they_are(input: &[u8], output: &[u8]) -> Sizes {
        let (input_bytes, output_bytes) = (input.len() as u64, output.len() as u64);
        Sizes {
            input_bytes,
            output_bytes,
            input_compressed_bytes: input_bytes,
            output_compressed_bytes: output_bytes,
        }
    }

    /// A line below the [`Sizes::HEADINGS`].
    pub fn row(&self, name: &str) -> String {
        let cells = |old, new| format!("{old:>11} {new:>11} {:>6.3}", ratio(old, new));
        format!(
            "{} {}  {name}\n",
            cells(self.input_bytes, self.output_bytes),
            cells(self.input_compressed_bytes, self.output_compressed_bytes)
        )
    }

    pub fn on_disk(&self) -> String {
        change(self.input_bytes, self.output_bytes)
    }

    pub fn compressed(&self) -> String {
        change(self.input_compressed_bytes, self.output_compressed_bytes)
    }
}

fn change(before: u64, after: u64) -> String {
    format!("{before} -> {after} bytes ({:.3})", ratio(before, after))
}

impl std::iter::Sum for Sizes {
    fn sum<I: Iterator<Item = Sizes>>(all: I) -> Sizes {
        all.fold(Sizes::default(), |sum, it| Sizes {
            input_bytes: sum.input_bytes + it.input_bytes,
            output_bytes: sum.output_bytes + it.output_bytes,
            input_compressed_bytes: sum.input_compressed_bytes + it.input_compressed_bytes,
            output_compressed_bytes: sum.output_compressed_bytes + it.output_compressed_bytes,
        })
    }
}
