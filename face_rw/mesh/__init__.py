"""A face's surface in metres: a model of about a thousand vertices, fitted to the landmarks and to depth."""

from face_rw.mesh.builds import Builds
from face_rw.mesh.faces import PlacedDepth, laid_on_mesh, mesh_of_face, mesh_of_head
from face_rw.mesh.model import Mesh

__all__ = ['Builds', 'Mesh', 'PlacedDepth', 'laid_on_mesh', 'mesh_of_face', 'mesh_of_head']
