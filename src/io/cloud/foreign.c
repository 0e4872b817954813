/* Kinds of file that are not read, each with the way to one that is. */
#include "io/cloud/cloud.h"

#define MAGIC(bytes)                                                                                         \
    { bytes, sizeof(bytes) - 1 }

#define OTHER_SPLATS "compressed Gaussian splats are not read; save them as uncompressed PLY"

/* By the first bytes, and by the name too where one is given. The first match wins. */
static const struct {
    vxc_span magic;
    const char *suffix, *cause;
} foreign[] = {
    {MAGIC("PK\x03\x04"), ".npz",
     "an .npz archive is not read; join its arrays, under their own names, in one .npy and state its "
     "columns: "
     "python -c \"import numpy as np; a = np.load('in.npz'); "
     "np.save('out.npy', np.column_stack([a[name] for name in ('coords', 'R', 'G', 'B')]))\""},
    {MAGIC(""), ".spz",
     "compressed Gaussian splats are not read; convert them: python -c \"import gsply; "
     "gsply.plywrite('out.ply', gsply.read_spz('in.spz'))\""},
    {MAGIC(""), ".sog", OTHER_SPLATS},
    {MAGIC(""), ".splat", OTHER_SPLATS},
    {MAGIC(""), ".ksplat", OTHER_SPLATS},
    {MAGIC("PK\x03\x04"), ".pth", "a PyTorch file is not read; save the points as .npy"},
    {MAGIC("PK\x03\x04"), ".pt", "a PyTorch file is not read; save the points as .npy"},
    {MAGIC("\x80"), ".pkl", "a pickle is not read; save the points as .npy"},
    {MAGIC("PK\x03\x04"), "", "it is a zip archive or an .npz file; unpack it first, with unzip"},
    {MAGIC("\x1f\x8b\x08"), "", "it is compressed with gzip; unpack it first, with gunzip"},
    {MAGIC("BZh91AY&SY"), "", "it is compressed with bzip2; unpack it first, with bunzip2"},
    {MAGIC("\xfd\x37zXZ"), "", "it is compressed with xz; unpack it first, with unxz"},
    {MAGIC("\x28\xb5\x2f\xfd"), "", "it is compressed with Zstandard; unpack it first, with unzstd"},
    {MAGIC("7z\xbc\xaf\x27\x1c"), "", "it is a 7z archive; unpack it first"},
    {MAGIC("ASTM-E57"), "",
     "E57 is not read; convert it with PDAL: pdal translate in.e57 out.ply "
     "--writers.ply.storage_mode='little endian'"},
    {MAGIC("ARROW1"), "",
     "Arrow (Feather) is not read; convert it: python -c \"import numpy, pandas; "
     "numpy.save('out.npy', pandas.read_feather('in.feather').to_records(index=False))\""},
    {MAGIC("PAR1\x15"), "",
     "Parquet is not read; convert it: python -c \"import numpy, pandas; "
     "numpy.save('out.npy', pandas.read_parquet('in.parquet').to_records(index=False))\""},
    {MAGIC("DRACO"), "", "Draco is not read; convert it to PLY, with draco_decoder"},
    {MAGIC("# vtk DataFile"), "", "VTK is not read; save the points as PLY or CSV"},
    {MAGIC(""), ".stl", "STL is not read; save the mesh as PLY or OBJ"},
    {MAGIC("\x89HDF\r\n"), "", "HDF5 is not read; save the points as .npy"},
    {MAGIC("#ROSBAG"), "", "a ROS bag is not read; export its frames as PCD"},
    {MAGIC("\x89MCAP"), "", "an MCAP recording is not read; export its frames as PCD"},
    {MAGIC("\x89PNG\r\n"), "", "it is a PNG image, not a point cloud"},
    {MAGIC("version https://git-lfs"), "", "it is a Git LFS pointer; get the file itself with git lfs pull"}};

vxc_status vxc_refuse_foreign(const char *path, vxc_span head) {
    for (size_t i = 0; i < sizeof foreign / sizeof foreign[0]; i++)
        VXC_ENSURE(!vxc_span_starts(head, foreign[i].magic) || !vxc_path_ends_with(path, foreign[i].suffix),
                   VXC_ERR_UNSUPPORTED, "%s", foreign[i].cause);
    return VXC_OK;
}
