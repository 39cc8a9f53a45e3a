package volumeguard

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// class says who can mount a claim at one time.
type class int

const (
	unknown class = iota
	shared
	readMany
	// oneNodeSoft is for one node by its access mode, but nothing is known to stop a second.
	oneNodeSoft
	oneNodeEnforced
	onePod
)

const (
	readWriteOnce    = "ReadWriteOnce"
	readOnlyMany     = "ReadOnlyMany"
	readWriteMany    = "ReadWriteMany"
	readWriteOncePod = "ReadWriteOncePod"
)

// claim is a PersistentVolumeClaim with the objects behind it. Each is nil if it does not exist or does not matter.
type claim struct {
	name         string
	pvc          *object
	volume       *persistentVolume
	storageClass *storageClass
	driver       *csiDriver
}

type persistentVolume struct {
	Spec struct {
		AccessModes  []string `json:"accessModes"`
		NodeAffinity struct {
			Required nodeSelector `json:"required"`
		} `json:"nodeAffinity"`
		CSI struct {
			Driver string `json:"driver"`
		} `json:"csi"`
		Rest map[string]jsontext.Value `json:",embed"`
	} `json:"spec"`
}

type storageClass struct {
	Provisioner string `json:"provisioner"`
}

type csiDriver struct {
	Spec struct {
		AttachRequired *bool `json:"attachRequired"`
	} `json:"spec"`
}

// blockDisks are the in-tree volume sources that have an attach step.
var blockDisks = []string{
	"awsElasticBlockStore", "azureDisk", "cinder", "fc", "gcePersistentDisk", "iscsi", "photonPersistentDisk", "rbd", "vsphereVolume",
}

// attachingProvisioners are known to attach even where no CSIDriver object says so.
var attachingProvisioners = []string{
	"ebs.csi.aws.com", "ebs.csi.eks.amazonaws.com", "pd.csi.storage.gke.io", "disk.csi.azure.com", "cinder.csi.openstack.org",
	"csi.vsphere.vmware.com", "rbd.csi.ceph.com", "driver.longhorn.io", "dobs.csi.digitalocean.com", "csi.hetzner.cloud",
	"com.tencent.cloud.csi.cbs", "kubernetes.io/aws-ebs", "kubernetes.io/gce-pd", "kubernetes.io/azure-disk",
	"kubernetes.io/cinder", "kubernetes.io/vsphere-volume", "kubernetes.io/rbd",
}

// modes returns the access modes that count: the scheduler takes ReadWriteOncePod
// from the claim, and the attach controller takes the others from the volume.
func (c *claim) modes() []string {
	switch {
	case c.pvc == nil:
		return nil
	case c.volume == nil || slices.Contains(c.pvc.Spec.AccessModes, readWriteOncePod):
		return c.pvc.Spec.AccessModes
	}
	return c.volume.Spec.AccessModes
}

func (c *claim) class() class {
	switch modes := c.modes(); {
	case c.pvc == nil:
		return unknown
	case slices.Contains(c.pvc.Spec.AccessModes, readWriteOncePod):
		return onePod
	case slices.Contains(modes, readWriteMany):
		return shared
	case slices.Contains(modes, readOnlyMany):
		return readMany
	case c.attaches():
		return oneNodeEnforced
	}
	return oneNodeSoft
}

func (c class) oneNode() bool { return c == oneNodeSoft || c == oneNodeEnforced }

// exclusive classes are the ones that reservations are kept for.
func (c class) exclusive() bool { return c.oneNode() || c == onePod }

func (c *claim) attaches() bool {
	switch {
	case c.driver != nil:
		return c.driver.Spec.AttachRequired == nil || *c.driver.Spec.AttachRequired
	case c.volume != nil:
		// Kubernetes attaches the volumes of a driver that has no CSIDriver object.
		return c.volume.Spec.CSI.Driver != "" || slices.ContainsFunc(blockDisks, func(source string) bool { return c.volume.Spec.Rest[source].Kind() == '{' })
	case c.storageClass != nil:
		// Rook puts its namespace before the driver's name.
		p := c.storageClass.Provisioner
		return slices.Contains(attachingProvisioners, p) || strings.HasSuffix(p, ".rbd.csi.ceph.com")
	}
	return false
}

// onOneHost reports whether the volume itself draws every pod to one node.
func (c *claim) onOneHost() bool {
	return c.volume != nil && c.volume.Spec.NodeAffinity.Required.onlyHost(isNodeTopology) != ""
}

// isNodeTopology also takes the keys that drivers for local disks use in place of
// the hostname label, such as topology.topolvm.io/node and openebs.io/nodename.
func isNodeTopology(key string) bool {
	return strings.HasSuffix(key, "/hostname") || strings.HasSuffix(key, "/node") || strings.HasSuffix(key, "/nodename")
}

// volumeName, storageClassName and driverName each give the next object to read,
// or "" if it could not change the class.

func (c *claim) volumeName() string {
	if c.pvc == nil || c.class() == onePod {
		return ""
	}
	return c.pvc.Spec.VolumeName
}

func (c *claim) storageClassName() string {
	if !c.class().oneNode() || c.pvc.Spec.VolumeName != "" {
		return ""
	}
	if name, ok := c.pvc.Meta().Annotations["volume.beta.kubernetes.io/storage-class"]; ok || c.pvc.Spec.StorageClassName == nil {
		return name
	}
	return *c.pvc.Spec.StorageClassName
}

func (c *claim) driverName() string {
	switch {
	case !c.class().oneNode():
		return ""
	case c.volume != nil:
		return c.volume.Spec.CSI.Driver
	case c.storageClass != nil && !strings.Contains(c.storageClass.Provisioner, "/"): // no CSI driver's name has a slash
		return c.storageClass.Provisioner
	}
	return ""
}

// missing names the object whose absence left the class in doubt, or is empty.
func (c *claim) missing() string {
	switch {
	case c.pvc == nil:
		return "PersistentVolumeClaim/" + c.name
	case c.volume == nil && c.volumeName() != "":
		return "PersistentVolume/" + c.volumeName()
	case c.storageClass == nil && c.storageClassName() != "":
		return "StorageClass/" + c.storageClassName()
	case c.driver == nil && c.driverName() != "" && (c.volume != nil || !c.attaches()):
		return "CSIDriver/" + c.driverName()
	case c.class().oneNode() && c.volume == nil && c.storageClass == nil && c.pvc.Spec.StorageClassName == nil:
		return "StorageClass/(default)"
	}
	return ""
}
