from .blas import one_blas_thread as one_blas_thread
from .cluster import active_client as active_client
from .cluster import map_jobs as map_jobs
from .cluster import map_parts as map_parts
from .cluster import work_alone as work_alone
from .forks import require_polars_threads as require_polars_threads
from .threads import map_threads as map_threads
from .threads import thread_count as thread_count
