//! The size of a disk, as Kubernetes writes it.

use crate::cluster::quantity::Quantity;

/// Reads a size, in bytes. The lower limit leaves room for a file system's own tables.
pub(crate) fn size(text: &str) -> Result<u64, String> {
    let has_unit = text.ends_with(char::is_alphabetic);
    let amount = Quantity::parse(&text.replace(' ', "")).filter(|_| has_unit);
    match amount.map(|amount| (amount.0 / 1000) as u64) {
        Some(bytes) if (64 << 20..=256 << 30).contains(&bytes) => Ok(bytes),
        Some(_) => Err("a disk has from 64Mi to 256Gi".into()),
        None => Err("write a number and a unit, such as 512Mi or 4Gi".into()),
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
            assert!(size(wrong).is_err(), "{wrong}");
        }
    }
}
