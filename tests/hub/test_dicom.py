import io

import numpy as np
import pytest
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate
from pydicom.uid import JPEGBaseline8Bit, OphthalmicPhotography8BitImageStorage

from drsweep.hub.imaging.pixels import decode
from drsweep.hub.photos import BadPhoto
from drsweep.store.local import LocalStore
from tests.hub.trees import encoded, eye, lines, listed, put


def dicom(pixels, photometric="RGB", bits=8, jpeg=False, **tags):
    file, content = Dataset(), io.BytesIO()
    file.file_meta = FileMetaDataset()
    file.SOPClassUID, file.Modality = OphthalmicPhotography8BitImageStorage, "OP"
    file.set_pixel_data(pixels, photometric, bits)
    if jpeg:
        file.file_meta.TransferSyntaxUID, file.PhotometricInterpretation = JPEGBaseline8Bit, "YBR_FULL_422"
        file.PixelData = encapsulate([encoded(pixels, quality=98, subsampling=1)])
    file.update(tags)
    file.save_as(content, enforce_file_format=True)
    return content.getvalue()


def test_each_encoding_gives_the_photo():
    photo, grey = eye(1), eye(1)[..., 1].copy()
    assert (decode(dicom(photo))[0] == photo).all()
    assert np.abs(decode(dicom(photo, jpeg=True))[0].astype(int) - photo).mean() < 2
    assert (decode(dicom(grey.astype(np.uint16) * 16, "MONOCHROME2", 12))[0] == grey[..., None]).all()
    assert (decode(dicom(255 - grey, "MONOCHROME1"))[0] == grey[..., None]).all()


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (lambda: dicom(eye(1))[:-5000], "truncated"),
        (lambda: dicom(eye(1), jpeg=True)[:-900], "truncated"),
        (lambda: dicom(eye(1))[:200], "truncated"),
        (lambda: dicom(np.stack([eye(1), eye(2)])), "several frames"),
        (lambda: dicom(eye(1), Rows=60000, Columns=60000), "too large"),
    ],
)
def test_unusable_files_say_why(content, reason):
    with pytest.raises(BadPhoto, match=reason):
        decode(content())


def test_the_patient_and_the_eye_come_from_the_header_alone(tmp_path, monkeypatch):
    large = eye(1, 256)
    put(tmp_path / "eyes/0/a.dcm", dicom(large, PatientID="007", ImageLaterality="L"))
    put(tmp_path / "eyes/1/IM000002", dicom(large, PatientID="7", Laterality="R"))
    put(tmp_path / "eyes/2/c.DCM", dicom(large, PatientID="Anonymous"))
    put(tmp_path / "eyes/3/d.dcm", b"")
    counts, read_range = [], LocalStore.read_range
    monkeypatch.delattr(LocalStore, "read")
    monkeypatch.setattr(LocalStore, "read_range", lambda *args: counts.append(args[3]) or read_range(*args))
    photos = listed(tmp_path, "sources: [{name: folders, path: eyes}]")
    expected = [("table/7", "left"), ("table/7", "right"), (None, None), (None, None)]
    assert [(photo.patient, photo.eye) for photo in photos] == expected
    assert max(counts) < large.size / 2


def test_a_table_finds_patients_behind_a_long_header(tmp_path):
    put(
        tmp_path / "1.2.840.7.dcm", dicom(eye(1), PatientID="P9", LongCodeValue="x" * 200_000, Laterality="L")
    )
    put(tmp_path / "a.csv", lines("photo,grade", "1.2.840.7,2"))
    (photo,) = listed(tmp_path, "sources: [{name: table, file: a.csv}]")
    assert (photo.label, photo.patient, photo.eye) == (2, "table/p9", "left")
