//! From an address of the input to a reference of the model.

use std::ops::Range;

use rustc_hash::FxHashMap;
use sotrim_cfg::{DataId, Marker, Ref, Target};
use sotrim_isa::Via;

#[derive(Default)]
pub struct Places {
    /// The file header, which does not slide with the image.
    pub header: Range<u64>,
    /// The start of each part of the image. Sorted, and not empty.
    pub image: Vec<(u64, DataId)>,
    /// The code that may move. Sorted.
    pub code: Vec<(Range<u64>, DataId)>,
    /// From padding to the code that follows it.
    pub redirects: FxHashMap<u64, u64>,
}

pub fn within(data: DataId, start: u64, address: u64) -> Ref {
    Ref::new(
        Target::Data(data),
        address.wrapping_sub(start) as i64,
        Via::Direct,
    )
}

impl Places {
    pub fn reference(&self, address: u64) -> Ref {
        let address = self.redirects.get(&address).copied().unwrap_or(address);
        match self
            .code
            .get(self.code.partition_point(|(range, _)| range.end <= address))
        {
            Some((range, data)) if range.contains(&address) => within(*data, range.start, address),
            _ if self.header.contains(&address) => Ref::new(
                Target::Marker(Marker::FileHeader),
                (address - self.header.start) as i64,
                Via::Direct,
            ),
            _ => self.in_image(address),
        }
    }

    /// The image moves as one, so any part of it serves for any address.
    pub fn in_image(&self, address: u64) -> Ref {
        let (start, data) = self.image[self
            .image
            .partition_point(|&(start, _)| start <= address)
            .saturating_sub(1)];
        within(data, start, address)
    }
}
