//! Profiles, as they are and with the length and checksum made right.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let _ = sotrim_profile::Profile::default().read(data);
    if data.len() >= 20 {
        let mut record = data[..data.len() - 4].to_vec();
        record[12..16].copy_from_slice(&(data.len() as u32).to_le_bytes());
        record.extend(crc32fast::hash(&record).to_le_bytes());
        let _ = sotrim_profile::Profile::default().read(record.as_slice());
    }
});
