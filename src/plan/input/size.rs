//! The sizes of disks and nodes, as Kubernetes writes them.

use crate::cluster::quantity::Quantity;

fn thousandths(text: &str) -> Option<i128> {
    Some(Quantity::parse(&text.replace(' ', ""))?.0)
}

fn bytes(text: &str) -> Result<u64, String> {
    let amount = thousandths(text).filter(|_| text.ends_with(char::is_alphabetic));
    Ok((amount.ok_or("write a number and a unit, such as 512Mi or 4Gi")? / 1000) as u64)
}

/// Reads a disk's size, in bytes. The lower limit leaves room for a file system's own tables.
pub(crate) fn size(text: &str) -> Result<u64, String> {
    Some(bytes(text)?)
        .filter(|bytes| (64 << 20..=256 << 30).contains(bytes))
        .ok_or("a disk has from 64Mi to 256Gi".into())
}

/// Reads a node's memory, in whole pages as the kernel limits it. The cluster's own pods need some.
pub(crate) fn memory(text: &str) -> Result<u64, String> {
    Some(bytes(text)? & !4095)
        .filter(|bytes| (256 << 20..=4 << 40).contains(bytes))
        .ok_or("a node has from 256Mi to 4Ti".into())
}

/// Reads a node's CPU, in thousandths of a core.
pub(crate) fn cores(text: &str) -> Result<u64, String> {
    match thousandths(text) {
        Some(amount @ 250..=256_000) => Ok(amount as u64),
        Some(_) => Err("a node has from 250m to 256 cores; a thousandth of a core is `1m`".into()),
        None => Err("write cores or thousandths of one, such as 2 or 500m".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_needs_a_unit_and_stays_within_the_limits() {
        let sizes = ["4Gi", "1.5 Gi", "500M"].map(|text| size(text).unwrap());
        assert_eq!(sizes, [4 << 30, 3 << 29, 500_000_000]);
        for wrong in ["4", "4GB", "4gi", "0Gi", "-1Gi", "1Mi", "1e9Gi", "NaNGi", "infGi", "Gi"] {
            assert!(size(wrong).is_err() && memory(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn cores_are_whole_or_in_thousandths() {
        assert_eq!(
            ["2", "0.5", "500m", "500 m"].map(|text| cores(text).unwrap()),
            [2000, 500, 500, 500]
        );
        for wrong in ["500", "500M", "0", "1m", "-1", "two", "2 cores"] {
            assert!(cores(wrong).is_err(), "{wrong}");
        }
    }
}
