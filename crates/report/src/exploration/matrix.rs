//! The cases, as a table of call and fault.

use super::CaseReport;

pub(super) struct Matrix<'a> {
    pub faults: Vec<&'a str>,
    /// A call, and the index of its case under each fault.
    pub rows: Vec<(&'a str, Vec<Option<usize>>)>,
}

impl<'a> Matrix<'a> {
    pub fn new(cases: &'a [CaseReport]) -> Self {
        let mut faults: Vec<_> = cases.iter().map(|case| case.fault.as_str()).collect();
        faults.sort_unstable();
        faults.dedup();
        let mut rows = std::collections::BTreeMap::<_, Vec<_>>::new();
        for (index, case) in cases.iter().enumerate() {
            let column = faults.partition_point(|fault| *fault < case.fault.as_str());
            rows.entry(case.call.as_str()).or_insert(vec![None; faults.len()])[column] =
                Some(index);
        }
        Self { faults, rows: rows.into_iter().collect() }
    }
}
