//! Reads one setting from an APK's manifest, which is in Android's binary XML.
//!
//! That is a series of chunks, each with its type, the size of its header and its whole size.

/// How an APK's manifest starts. An AAR's is text.
pub const BINARY_XML: &[u8] = &[3, 0, 8, 0];

/// Gives each attribute's name a resource's number, which is what Android goes by.
const RESOURCE_MAP: usize = 0x180;
const START_ELEMENT: usize = 0x102;
const EXTRACT_NATIVE_LIBS: usize = 0x0101_04ea;
const BOOLEAN: usize = 0x12;

fn number(bytes: &[u8], offset: usize, size: usize) -> Option<usize> {
    let field = bytes.get(offset..offset.checked_add(size)?)?.iter().rev();
    Some(field.fold(0, |high, &byte| high << 8 | usize::from(byte)))
}

/// Whether the installer copies the libraries out of the APK, as it does by default. `None` if the
/// manifest is damaged, or leaves that to a resource.
pub fn extracts_libraries(manifest: &[u8]) -> Option<bool> {
    let (mut rest, mut resources) = (manifest.get(8..)?, &[][..]);
    let mut has_elements = false;
    while !rest.is_empty() {
        let chunk;
        (chunk, rest) = rest.split_at_checked(number(rest, 4, 4)?.max(8))?;
        let (kind, body) = (number(chunk, 0, 2)?, chunk.get(number(chunk, 2, 2)?..)?);
        if kind == RESOURCE_MAP {
            resources = body;
        }
        if kind != START_ELEMENT {
            continue;
        }
        has_elements = true;
        let (start, size) = (number(body, 8, 2)?, number(body, 10, 2)?.max(1));
        for attribute in body.get(start..)?.chunks(size).take(number(body, 12, 2)?) {
            if number(resources, 4 * number(attribute, 4, 4)?, 4) == Some(EXTRACT_NATIVE_LIBS) {
                let value = number(attribute, 16, 4)?;
                return (number(attribute, 15, 1)? == BOOLEAN).then_some(value != 0);
            }
        }
    }
    has_elements.then_some(true)
}
