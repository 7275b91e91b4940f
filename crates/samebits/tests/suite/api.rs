//! Views, and the calls on slices.

use samebits::half::{bf16, f16};
use samebits::{
    Cpu, DType, Device, Element, Error, Layout, Place, ReduceOptions, Reduction, View, ViewMut,
};

#[test]
fn static_and_dynamic_default_types_agree() {
    fn check<T: Element>() {
        assert_eq!(size_of::<T>(), T::DTYPE.size());
        assert_eq!(T::Sum::DTYPE, Reduction::Sum.default_output(T::DTYPE));
        assert_eq!(T::Mean::DTYPE, Reduction::Mean.default_output(T::DTYPE));
    }
    let signed = [check::<bool>, check::<i8>, check::<i16>, check::<i32>, check::<i64>];
    let unsigned = [check::<u8>, check::<u16>, check::<u32>, check::<u64>];
    let floats = [check::<f64>, check::<f32>, check::<f16>, check::<bf16>];
    signed.iter().chain(&unsigned).chain(&floats).for_each(|check| check());
}

#[test]
fn slices_of_integers() {
    assert_eq!(samebits::sum(&[i64::MAX, 1]), i64::MIN);
    assert_eq!(samebits::sum_as::<u8>(&[200_u8, 100]).unwrap(), 44);
    assert_eq!(samebits::mean(&[u64::MAX, u64::MAX]), u64::MAX as f64);
    assert_eq!(samebits::sum(&[true, false, true]), 2);
    assert_eq!(samebits::max(&[-3_i16, -2]).unwrap(), -2);
    assert!(matches!(samebits::min::<u8>(&[]), Err(Error::Empty { operation: "min" })));
}

#[test]
fn a_view_cannot_leave_its_slice() {
    let values = [0.0_f32; 6];
    let strided = |start, shape: &[usize], strides: &[isize]| {
        View::from(&values[..])
            .strided(start, shape, strides)
            .map(drop)
            .map_err(|error| error.to_string())
    };
    assert_eq!(strided(5, &[2, 3], &[-3, -1]), Ok(()));
    assert_eq!(
        strided(4, &[2, 3], &[-3, -1]).unwrap_err(),
        "shape (2, 3) with byte strides (-12, -4) reaches outside the array"
    );
    assert!(strided(1, &[6], &[1]).unwrap_err().ends_with("reaches outside the array"));
    assert!(strided(usize::MAX, &[], &[]).unwrap_err().ends_with("reaches outside the array"));
    assert!(strided(0, &[2], &[isize::MIN]).unwrap_err().ends_with("is too large to address"));
    assert!(
        strided(0, &[1 << 32, 1 << 32], &[0, 0]).unwrap_err().ends_with("is too large to address")
    );
    assert!(strided(0, &[2], &[]).unwrap_err().ends_with("does not have one stride for each axis"));
    assert!(
        View::from(&values[..])
            .reshape(&[4])
            .unwrap_err()
            .to_string()
            .ends_with("changes the number of elements")
    );
    let gaps = View::from(&values[..]).strided(0, &[2], &[2]).unwrap();
    assert!(gaps.reshape(&[2, 1]).unwrap_err().to_string().ends_with("is not contiguous"));
    assert_eq!(
        View::from_bytes(&[0; 7], DType::F32).unwrap_err().to_string(),
        "7 bytes are not a whole number of float32 elements"
    );
}

#[test]
fn an_empty_view_may_have_any_other_axes() {
    let x = View::from(&[0.0_f32; 0][..])
        .strided(0, &[usize::MAX, 0, usize::MAX], &[isize::MIN, 1, 1])
        .unwrap();
    let mut total = [1.0_f32];
    Cpu::default().reduce(Reduction::Sum, &x, &mut (&mut total[..]).into()).unwrap();
    assert_eq!(total.map(f32::to_bits), [0]);
}

#[test]
fn outputs_cannot_overlap_themselves_or_break_a_bool() {
    let mut values = [0_u8; 6];
    assert!(ViewMut::from(&mut values[..]).strided(0, &[2, 3], &[1, 2]).is_ok());
    for strides in [[0, 1], [2, 1]] {
        let message =
            ViewMut::from(&mut values[..]).strided(0, &[2, 3], &strides).unwrap_err().to_string();
        assert!(message.ends_with("its elements may overlap"), "{message}");
    }
    assert!(ViewMut::from(&mut [false][..]).reinterpret(DType::U8).is_err());
}

#[test]
fn the_cpu_refuses_gpu_memory() {
    let place = Place::Cuda { ordinal: 1, stream: 0 };
    // SAFETY: there are no elements.
    let x = unsafe {
        View::from_raw_parts(std::ptr::null(), DType::F32, Layout::new(&[0], &[4]).unwrap(), place)
    };
    let error =
        Cpu::default().reduce(Reduction::Sum, &x, &mut (&mut [0.0_f32][..]).into()).unwrap_err();
    assert_eq!(error.to_string(), "x is in cuda:1 (stream 0x0), but the call runs on host memory");
}

#[test]
fn each_reduction_of_a_slice_is_the_one_that_it_names() {
    let (clean, with_nan) = ([3.0_f32, -4.0, 0.0, 5.0], [f32::NAN, 3.0, -1.0]);
    assert_eq!([samebits::nansum(&with_nan), samebits::nanmean(&with_nan)], [2.0, 1.0]);
    assert_eq!(
        [samebits::nanmin(&with_nan), samebits::nanmax(&with_nan)].map(Result::unwrap),
        [-1.0, 3.0]
    );
    assert_eq!([samebits::argmin(&clean), samebits::argmax(&clean)].map(Result::unwrap), [1, 3]);
    assert_eq!([samebits::sum_of_squares(&clean), samebits::norm(&clean[..2])], [50.0, 5.0]);
    assert_eq!(
        [samebits::var(&clean, 2.0), samebits::std(&clean[..2], 0.0)].map(Result::unwrap),
        [23.0, 3.5]
    );
    assert_eq!(samebits::vecdot(&[-2_i8, 100], &[3, 100]).unwrap(), 9994);
    assert!(matches!(samebits::vecdot(&clean, &with_nan), Err(Error::Broadcast { .. })));
}

#[test]
fn ndarray_views_keep_their_strides() {
    use ndarray::{Array, array, s};

    let x = Array::from_iter(0..24).into_shape_with_order((2, 3, 4)).unwrap();
    let (view, last) = (x.slice(s![.., ..;-2, 1..]), ReduceOptions::along(&[-1]));
    let sums = samebits::ndarray::reduce::<i64>(Reduction::Sum, &view, &last).unwrap();
    assert_eq!(sums, array![[30, 6], [66, 42]].into_dyn());
    assert_eq!(
        samebits::ndarray::vecdot::<f32, _>(&view, &array![1, 0, -2], &last).unwrap(),
        array![[-13.0, -5.0], [-25.0, -17.0]].into_dyn()
    );

    let mut out = Array::<i32, _>::zeros((2, 2));
    let mut transposed = out.view_mut().reversed_axes().try_into().unwrap();
    Cpu::default().reduce_with(Reduction::Max, &view.into(), &last, &mut transposed).unwrap();
    assert_eq!(out, array![[11, 23], [3, 15_i32]]);
}

#[test]
fn an_empty_input_may_have_slices_of_any_length() {
    let x = View::from(&[0.0_f32; 0][..])
        .strided(0, &[usize::MAX, 0, usize::MAX], &[isize::MIN, 1, 1])
        .unwrap();
    for &reduction in Reduction::ALL {
        let (options, output) =
            (ReduceOptions::along(&[0, 2]), reduction.default_output(DType::F32));
        let mut out = ViewMut::from_bytes(&mut [], output).unwrap();
        Cpu::default().reduce_with(reduction, &x, &options, &mut out).unwrap();
    }
    assert!(samebits::reduce_view::<f32>(Reduction::Sum, &x, &ReduceOptions::along(&[1])).is_err());
}
