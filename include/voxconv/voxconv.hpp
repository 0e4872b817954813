/* Owning handles and exceptions for C++11 and later. They convert to the C types, so the calls stay those of
 * the C headers. This header is optional, and also includes the runtime's and the fields' headers where they
 * are installed. */
#ifndef VOXCONV_VOXCONV_HPP
#define VOXCONV_VOXCONV_HPP

#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "voxconv.h"
#if __has_include(<voxconv/runtime.h>)
#include <voxconv/runtime.h>
#endif
#if __has_include(<voxconv/fields.h>)
#include <voxconv/fields.h>
#endif

namespace voxconv {

/* what() is the library's message. */
class error : public std::runtime_error {
  public:
    error(vxc_status status, const std::string &message) : std::runtime_error(message), status_(status) {}
    vxc_status status() const noexcept { return status_; }

  private:
    vxc_status status_;
};

/* Throws an `error` unless the call succeeded. */
inline void check(vxc_status status) {
    if (status != VXC_OK) throw error(status, vxc_last_error());
}

/* Owns one object, or none. It moves, and does not copy. */
template <class T, void (*Release)(T *)> class handle {
    struct releaser {
        void operator()(T *object) const noexcept { Release(object); }
    };
    using pointer = std::unique_ptr<T, releaser>;

  public:
    class receiver {
      public:
        explicit receiver(pointer *owner) noexcept : owner_(owner) {}
        receiver(receiver &&other) noexcept : owner_(other.owner_), made_(other.made_) {
            other.owner_ = nullptr;
        }
        ~receiver() {
            if (owner_ && made_) owner_->reset(made_);
        }
        operator T **() &&noexcept { return &made_; }

      private:
        pointer *owner_;
        T *made_ = nullptr;
    };

    handle() = default;
    explicit handle(T *object) noexcept : object_(object) {}

    /* For a call's `T **out`. The handle takes the result when the statement ends, so the call may also read
     * its old object. After a failure it keeps that. */
    receiver out() noexcept { return receiver(&object_); }

    T *get() const noexcept { return object_.get(); }
    operator T *() const noexcept { return get(); }

    /* Gives the object up without releasing it. */
    T *release() noexcept { return object_.release(); }

  private:
    pointer object_;
};

using manager = handle<vxc_manager, vxc_manager_release>;
using coords = handle<vxc_coords, vxc_coords_release>;
using rowmap = handle<vxc_rowmap, vxc_rowmap_release>;
using kmap = handle<vxc_kmap, vxc_kmap_release>;
using filter = handle<vxc_filter, vxc_filter_release>;
#if __has_include(<voxconv/runtime.h>)
using cloud = handle<vxc_cloud, vxc_cloud_release>;
using las = handle<vxc_las, vxc_las_release>;
using las_writer = handle<vxc_las_writer, vxc_las_writer_release>;
using model = handle<vxc_model, vxc_model_release>;
using plan = handle<vxc_plan, vxc_plan_release>;
#endif
#if __has_include(<voxconv/fields.h>)
using field = handle<vxc_field, vxc_field_release>;
using trainer = handle<vxc_trainer, vxc_trainer_release>;
#endif

/* Copies share one vxc_context, which goes with the last of them and of their tensors. */
class context {
  public:
    explicit context(const vxc_context_options *options = nullptr) {
        vxc_context *made = nullptr;
        check(vxc_context_create(options, &made));
        object_.reset(made, vxc_context_release);
    }

    vxc_context *get() const noexcept { return object_.get(); }
    operator vxc_context *() const noexcept { return get(); }

  private:
    std::shared_ptr<vxc_context> object_;
};

/* The vxc_dtype of float, double, int32_t or uint8_t. Specialise it for your own 16-bit types. */
template <class T> struct dtype_of;
template <> struct dtype_of<float> : std::integral_constant<vxc_dtype, VXC_F32> {};
template <> struct dtype_of<double> : std::integral_constant<vxc_dtype, VXC_F64> {};
template <> struct dtype_of<int32_t> : std::integral_constant<vxc_dtype, VXC_I32> {};
template <> struct dtype_of<uint8_t> : std::integral_constant<vxc_dtype, VXC_U8> {};

/* Owns packed rows on a context's device. It moves, and does not copy. A move leaves the vxc_tensor where it
 * is, so a frame or an epilogue may keep pointing to it. */
class tensor {
  public:
    /* No tensor. It converts to NULL, and may only be assigned to. */
    tensor() = default;

    /* The rows are not initialised. */
    tensor(const context &ctx, int64_t rows, int64_t channels, vxc_dtype dtype) : owned_(new owned{ctx, {}}) {
        check(vxc_tensor_alloc(ctx, rows, channels, dtype, &owned_->view));
    }

    /* Uploads rows of `channels` values. Waits. */
    template <class T>
    tensor(const context &ctx, const std::vector<T> &values, int64_t channels)
        : tensor(ctx, whole_rows(values.size(), channels), channels, dtype_of<T>::value) {
        check(vxc_tensor_upload(ctx, values.data(), get()));
    }

    /* A copy in another floating type. */
    tensor to(vxc_dtype dtype) const {
        tensor copy(own().ctx, own().view.rows, own().view.channels, dtype);
        check(vxc_tensor_copy(own().ctx, get(), copy));
        return copy;
    }

    /* All rows, converted if T is another floating type. Waits. */
    template <class T> std::vector<T> download() const {
        const vxc_tensor &view = own().view;
        const tensor converted = view.dtype == dtype_of<T>::value ? tensor() : to(dtype_of<T>::value);
        std::vector<T> values(static_cast<size_t>(view.rows * view.channels));
        check(vxc_tensor_download(own().ctx, converted ? converted.get() : &view, values.data()));
        return values;
    }

    const vxc_tensor *get() const noexcept { return owned_ ? &owned_->view : nullptr; }
    operator const vxc_tensor *() const noexcept { return get(); }
    const vxc_tensor *operator->() const { return &own().view; }

  private:
    struct owned {
        context ctx;
        vxc_tensor view;
    };
    struct releaser {
        void operator()(owned *object) const noexcept {
            vxc_tensor_free(object->ctx, &object->view);
            delete object;
        }
    };

    const owned &own() const {
        if (!owned_) throw error(VXC_ERR_INVALID, "voxconv::tensor: it was moved from, or never made");
        return *owned_;
    }

    static int64_t whole_rows(size_t size, int64_t channels) {
        const auto count = static_cast<int64_t>(size);
        if (channels > 0 && count % channels == 0) return count / channels;
        throw error(VXC_ERR_INVALID, "voxconv::tensor: " + std::to_string(count) +
                                         " values are no whole rows of " + std::to_string(channels));
    }

    std::unique_ptr<owned, releaser> owned_;
};

} // namespace voxconv

#endif
